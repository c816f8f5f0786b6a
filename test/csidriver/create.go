package csidriver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// defaultCapacity is for a request that names no size.
const defaultCapacity = 1 << 30

func (c controller) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	received := proto.CloneOf(request) // a copy that the hooks cannot change
	c.mu.Lock()
	c.creates = append(c.creates, received)
	hooks := c.hooks
	c.mu.Unlock()

	response := &csi.CreateVolumeResponse{}
	err := c.exclusively(request.GetName(), func() (err error) {
		if hooks.BeforeCreate != nil {
			if err := hooks.BeforeCreate(ctx, request); err != nil {
				return err
			}
		}
		response.Volume, err = c.create(received)
		return err
	})
	if err == nil && hooks.AfterCreate != nil {
		err = hooks.AfterCreate(ctx, request, response)
	}
	return response, err
}

func (d *Driver) create(request *csi.CreateVolumeRequest) (*csi.Volume, error) {
	if err := d.opts.checkCreate(request); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// Look for the volume first, because a repeated request must succeed even if its source has been deleted.
	if existing, ok := d.named[request.GetName()]; ok {
		if what := existing.conflict(request); what != "" {
			return nil, status.Errorf(codes.AlreadyExists, "volume %q exists, but not with the requested %s", existing.Name, what)
		}
		return existing.message(), nil
	}

	sourceBytes, err := d.sourceBytes(request.GetVolumeContentSource())
	if err != nil {
		return nil, err
	}
	sizes := request.GetCapacityRange()
	capacity := cmp.Or(sizes.GetRequiredBytes(), sizes.GetLimitBytes(), sourceBytes, defaultCapacity)
	if capacity < sourceBytes {
		return nil, status.Errorf(codes.OutOfRange, "%d bytes cannot hold a source of %d", capacity, sourceBytes)
	}
	return d.add(Volume{
		Name:              request.GetName(),
		CapacityBytes:     capacity,
		Parameters:        request.GetParameters(),
		MutableParameters: maps.Clone(request.GetMutableParameters()),
		Topology:          chooseTopology(request.GetAccessibilityRequirements()),
	}, request).message(), nil
}

// sourceBytes is 0 if there is no source. The caller holds d.mu.
func (d *Driver) sourceBytes(source *csi.VolumeContentSource) (int64, error) {
	switch {
	case source.GetVolume() != nil:
		id := source.GetVolume().GetVolumeId()
		if v, ok := d.volumes[id]; ok {
			return v.CapacityBytes, nil
		}
		return 0, notFound("volume", id)
	case source.GetSnapshot() != nil:
		id := source.GetSnapshot().GetSnapshotId()
		if s, ok := d.snapshots[id]; ok {
			return s.sizeBytes, nil
		}
		return 0, notFound("snapshot", id)
	}
	return 0, nil
}

func chooseTopology(wanted *csi.TopologyRequirement) map[string]string {
	if all := slices.Concat(wanted.GetPreferred(), wanted.GetRequisite()); len(all) > 0 {
		return all[0].GetSegments()
	}
	return nil
}

// conflict names what keeps v from being the answer to request, if anything.
// Secrets and preferences may change between repeats.
func (v *volume) conflict(request *csi.CreateVolumeRequest) string {
	sizes := request.GetCapacityRange()
	requisite := request.GetAccessibilityRequirements().GetRequisite()
	switch {
	case v.CapacityBytes < sizes.GetRequiredBytes(), sizes.GetLimitBytes() > 0 && v.CapacityBytes > sizes.GetLimitBytes():
		return "capacity"
	case !maps.Equal(v.Parameters, request.GetParameters()):
		return "parameters"
	case !maps.Equal(v.request.GetMutableParameters(), request.GetMutableParameters()):
		return "mutable parameters"
	case !proto.Equal(v.request.GetVolumeContentSource(), request.GetVolumeContentSource()):
		return "content source"
	case !v.supports(request.GetVolumeCapabilities()):
		return "capabilities"
	case v.Topology != nil && len(requisite) > 0 && !contains(requisite, &csi.Topology{Segments: v.Topology}):
		return "topology"
	}
	return ""
}

func contains[M proto.Message](messages []M, want M) bool {
	return slices.ContainsFunc(messages, func(m M) bool { return proto.Equal(m, want) })
}
