package csidriver

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type snapshot struct {
	id, name  string
	sourceID  string
	sizeBytes int64
	created   time.Time
}

// AddSnapshot makes a snapshot to restore from and returns its id, which is a
// VolumeSnapshotContent's snapshotHandle.
func (d *Driver) AddSnapshot(sizeBytes int64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.addSnapshot(snapshot{sizeBytes: sizeBytes}).id
}

// addSnapshot gives s its id and time. The caller holds d.mu.
func (d *Driver) addSnapshot(s snapshot) *snapshot {
	s.id, s.created = d.newID("snap-"), time.Now()
	d.snapshots[s.id] = &s
	return &s
}

func (c controller) CreateSnapshot(_ context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	name := request.GetName()
	sourceID := request.GetSourceVolumeId()
	switch {
	case !c.opts.Snapshot:
		return nil, switchedOff("Snapshot")
	case name == "", sourceID == "":
		return nil, invalid("a name and a source volume id are required")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.snapshots {
		if s.name != name {
			continue
		}
		if s.sourceID != sourceID {
			return nil, status.Errorf(codes.AlreadyExists, "snapshot %q is of another volume", name)
		}
		return s.response(), nil
	}
	source, ok := c.volumes[sourceID]
	if !ok {
		return nil, notFound("volume", sourceID)
	}
	return c.addSnapshot(snapshot{name: name, sourceID: sourceID, sizeBytes: source.CapacityBytes}).response(), nil
}

func (c controller) DeleteSnapshot(_ context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	switch {
	case !c.opts.Snapshot:
		return nil, switchedOff("Snapshot")
	case request.GetSnapshotId() == "":
		return nil, invalid("a snapshot id is required")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.snapshots, request.GetSnapshotId())
	return &csi.DeleteSnapshotResponse{}, nil
}

func (s *snapshot) response() *csi.CreateSnapshotResponse {
	return &csi.CreateSnapshotResponse{Snapshot: &csi.Snapshot{
		SnapshotId:     s.id,
		SourceVolumeId: s.sourceID,
		SizeBytes:      s.sizeBytes,
		CreationTime:   timestamppb.New(s.created),
		ReadyToUse:     true,
	}}
}
