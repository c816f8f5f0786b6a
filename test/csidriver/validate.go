package csidriver

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

func (c controller) ValidateVolumeCapabilities(
	_ context.Context, request *csi.ValidateVolumeCapabilitiesRequest,
) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	capabilities := request.GetVolumeCapabilities()
	if request.GetVolumeId() == "" || len(capabilities) == 0 {
		return nil, invalid("a volume id and capabilities are required")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	v, ok := c.volumes[request.GetVolumeId()]
	if !ok {
		return nil, notFound("volume", request.GetVolumeId())
	}
	if !v.supports(capabilities) {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: "the volume was made with other capabilities"}, nil
	}
	return &csi.ValidateVolumeCapabilitiesResponse{
		Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: capabilities},
	}, nil
}

// supports reports whether v was made for all of these. A foreign volume suits any.
func (v *volume) supports(capabilities []*csi.VolumeCapability) bool {
	for _, capability := range capabilities {
		if v.request != nil && !contains(v.request.GetVolumeCapabilities(), capability) {
			return false
		}
	}
	return true
}

// checkCreate is strict, so that a caller which ignores the driver's
// capabilities fails its tests.
func (o Options) checkCreate(request *csi.CreateVolumeRequest) error {
	sizes := request.GetCapacityRange()
	source := request.GetVolumeContentSource()
	required := sizes.GetRequiredBytes()
	limit := sizes.GetLimitBytes()
	switch {
	case request.GetName() == "":
		return invalid("a name is required")
	case required < 0, limit < 0, limit > 0 && limit < required:
		return invalid("%d to %d bytes is not a range", required, limit)
	case source != nil && source.GetType() == nil:
		return invalid("the content source is empty")
	case source.GetVolume() != nil && !o.Clone:
		return invalid("the driver was started without Clone")
	case source.GetSnapshot() != nil && !o.Snapshot:
		return invalid("the driver was started without Snapshot")
	}
	return cmp.Or(
		o.checkCapabilities(request.GetVolumeCapabilities()),
		o.checkMutable(request.GetMutableParameters()),
		o.checkTopology(request.GetAccessibilityRequirements()),
	)
}

func (o Options) checkCapabilities(capabilities []*csi.VolumeCapability) error {
	if len(capabilities) == 0 {
		return invalid("at least one capability is required")
	}
	for _, capability := range capabilities {
		mode := capability.GetAccessMode().GetMode()
		if capability.GetAccessType() == nil || mode == csi.VolumeCapability_AccessMode_UNKNOWN {
			return invalid("a capability needs an access type and an access mode")
		}
		countsWriters := mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER ||
			mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
		if countsWriters && !o.SingleNodeMultiWriter {
			return invalid("%s needs SingleNodeMultiWriter, which the driver was started without", mode)
		}
	}
	return nil
}

func (o Options) checkMutable(parameters map[string]string) error {
	if len(parameters) > 0 && !o.ModifyVolume {
		return invalid("the driver was started without ModifyVolume")
	}
	for key := range parameters {
		if len(o.MutableKeys) > 0 && !slices.Contains(o.MutableKeys, key) {
			return invalid("%q is not one of the mutable parameters %q", key, o.MutableKeys)
		}
	}
	return nil
}

func (o Options) checkTopology(wanted *csi.TopologyRequirement) error {
	if wanted != nil && o.TopologyKey == "" {
		return invalid("the driver was started without a TopologyKey")
	}
	requisite := wanted.GetRequisite()
	for _, topology := range slices.Concat(requisite, wanted.GetPreferred()) {
		if topology.GetSegments()[o.TopologyKey] == "" {
			return invalid("topology %v lacks %s", topology.GetSegments(), o.TopologyKey)
		}
	}
	for _, topology := range wanted.GetPreferred() {
		if len(requisite) > 0 && !contains(requisite, topology) {
			return invalid("topology %v is preferred but not requisite", topology.GetSegments())
		}
	}
	return nil
}
