package csidriver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const kubeletDir = "/var/lib/kubelet"

// ServeNode registers the driver with the kubelet of test/node, and serves the Node service until stop is called.
// Each volume is a tmpfs of the volume's capacity, so a pod cannot write more than that.
// It needs root, and leaves the volumes mounted: they end with test/node's mount namespace.
func (d *Driver) ServeNode(nodeName string) (stop func(), err error) {
	// The kubelet registers the plugin behind every socket that appears in this folder.
	listener, err := net.Listen("unix", filepath.Join(kubeletDir, "plugins_registry", d.opts.Name+".sock"))
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, registrar{driverName: d.opts.Name})
	csi.RegisterIdentityServer(server, identity{opts: d.opts})
	csi.RegisterNodeServer(server, &nodeService{driver: d, nodeName: nodeName, mounted: map[string]bool{}})
	go func() { _ = server.Serve(listener) }() // ends at stop
	return server.Stop, nil
}

type registrar struct {
	registration.UnimplementedRegistrationServer
	driverName string
}

// GetInfo names no endpoint, so the kubelet calls the Node service on the same socket.
func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.driverName, SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(
	context.Context, *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

type nodeService struct {
	csi.UnimplementedNodeServer
	driver   *Driver
	nodeName string

	mu      sync.Mutex
	mounted map[string]bool // by path; the kubelet may repeat any call
}

func (n *nodeService) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.nodeName}, nil
}

func (*nodeService) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (n *nodeService) NodePublishVolume(_ context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	id := request.GetVolumeId()
	n.driver.mu.Lock()
	v, ok := n.driver.volumes[id]
	n.driver.mu.Unlock()
	if !ok {
		return nil, notFound("volume", id)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	disk := filepath.Join(kubeletDir, "plugins", n.driver.opts.Name, id)
	if err := n.mount(disk, "--types=tmpfs", fmt.Sprintf("--options=size=%d", v.CapacityBytes), "tmpfs"); err != nil {
		return nil, err
	}
	return &csi.NodePublishVolumeResponse{}, n.mount(request.GetTargetPath(), "--bind", disk)
}

func (n *nodeService) NodeUnpublishVolume(
	_ context.Context, request *csi.NodeUnpublishVolumeRequest,
) (*csi.NodeUnpublishVolumeResponse, error) {
	target := request.GetTargetPath()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.mounted[target] {
		if output, err := exec.Command("umount", target).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("unmount %s: %w: %s", target, err, output)
		}
		delete(n.mounted, target)
	}
	if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

// mount does nothing if target is mounted already. The caller holds n.mu.
func (n *nodeService) mount(target string, args ...string) error {
	if n.mounted[target] {
		return nil
	}
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	if output, err := exec.Command("mount", append(args, target)...).CombinedOutput(); err != nil {
		return fmt.Errorf("mount %s: %w: %s", target, err, output)
	}
	n.mounted[target] = true
	return nil
}
