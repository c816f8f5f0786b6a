package csidriver

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

func (c controller) ControllerPublishVolume(
	_ context.Context, request *csi.ControllerPublishVolumeRequest,
) (*csi.ControllerPublishVolumeResponse, error) {
	id := request.GetVolumeId()
	node := request.GetNodeId()
	switch {
	case !c.opts.Publish:
		return nil, switchedOff("Publish")
	case id == "", node == "", request.GetVolumeCapability() == nil:
		return nil, invalid("a volume id, a node id and a capability are required")
	case !slices.Contains(c.opts.Nodes, node):
		return nil, notFound("node", node)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	v, ok := c.volumes[id]
	if !ok {
		return nil, notFound("volume", id)
	}
	v.publishedOn[node] = true
	return &csi.ControllerPublishVolumeResponse{}, nil
}

func (c controller) ControllerUnpublishVolume(
	_ context.Context, request *csi.ControllerUnpublishVolumeRequest,
) (*csi.ControllerUnpublishVolumeResponse, error) {
	switch {
	case !c.opts.Publish:
		return nil, switchedOff("Publish")
	case request.GetVolumeId() == "":
		return nil, invalid("a volume id is required")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.volumes[request.GetVolumeId()]; ok {
		// Naming no node means every node.
		if request.GetNodeId() == "" {
			clear(v.publishedOn)
		}
		delete(v.publishedOn, request.GetNodeId())
	}
	return &csi.ControllerUnpublishVolumeResponse{}, nil
}
