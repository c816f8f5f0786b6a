package csidriver

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

func (c controller) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	id := request.GetVolumeId()
	c.mu.Lock()
	c.deletes = append(c.deletes, proto.CloneOf(request))
	hooks := c.hooks
	name := id // all that is known of a volume that has gone
	if v, ok := c.volumes[id]; ok {
		name = v.Name
	}
	c.mu.Unlock()

	err := c.exclusively(name, func() error {
		if hooks.BeforeDelete != nil {
			if err := hooks.BeforeDelete(ctx, request); err != nil {
				return err
			}
		}
		return c.delete(id)
	})
	if err == nil && hooks.AfterDelete != nil {
		err = hooks.AfterDelete(ctx, request)
	}
	return &csi.DeleteVolumeResponse{}, err
}

func (d *Driver) delete(id string) error {
	if id == "" {
		return invalid("a volume id is required")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	v, ok := d.volumes[id]
	if !ok {
		return nil
	}
	if len(v.publishedOn) > 0 {
		return status.Errorf(codes.FailedPrecondition, "volume %q is still published", id)
	}
	delete(d.volumes, id)
	delete(d.named, v.Name)
	return nil
}
