package csidriver

import (
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
)

const volumePrefix = "vol-"

// Volume is what the driver holds.
type Volume struct {
	ID                string // a PersistentVolume's volumeHandle
	Name              string
	CapacityBytes     int64
	Parameters        map[string]string // also returned as the volume's context
	MutableParameters map[string]string
	Topology          map[string]string // nil if it can be reached from anywhere
}

type volume struct {
	Volume
	request     *csi.CreateVolumeRequest // nil for a foreign volume
	publishedOn map[string]bool
}

// Volumes returns a copy of every volume, oldest first.
func (d *Driver) Volumes() []Volume {
	d.mu.Lock()
	defer d.mu.Unlock()
	var volumes []Volume
	for _, id := range slices.Sorted(maps.Keys(d.volumes)) {
		v := d.volumes[id].Volume
		v.Parameters = maps.Clone(v.Parameters)
		v.MutableParameters = maps.Clone(v.MutableParameters)
		v.Topology = maps.Clone(v.Topology)
		volumes = append(volumes, v)
	}
	return volumes
}

// AddVolume makes a volume behind the caller's back and returns its id. If the
// name is in use, it returns that volume's id and changes nothing.
func (d *Driver) AddVolume(name string, capacityBytes int64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if v, ok := d.named[name]; ok {
		return v.ID
	}
	return d.add(Volume{Name: name, CapacityBytes: capacityBytes}, nil).ID
}

// add gives v its id. The caller holds d.mu.
func (d *Driver) add(v Volume, request *csi.CreateVolumeRequest) *volume {
	v.ID = d.newID(volumePrefix)
	added := &volume{Volume: v, request: request, publishedOn: map[string]bool{}}
	d.volumes[v.ID], d.named[v.Name] = added, added
	return added
}

func (v *volume) message() *csi.Volume {
	m := &csi.Volume{
		VolumeId:      v.ID,
		CapacityBytes: v.CapacityBytes,
		VolumeContext: maps.Clone(v.Parameters),
		ContentSource: proto.CloneOf(v.request.GetVolumeContentSource()),
	}
	if v.Topology != nil {
		m.AccessibleTopology = []*csi.Topology{{Segments: maps.Clone(v.Topology)}}
	}
	return m
}
