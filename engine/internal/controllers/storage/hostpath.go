package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	hostpathName = "hostpath"
	// nodeAnnotation names the node whose engine made a hostpath volume.
	nodeAnnotation = "trimtab.dev/node"
)

// hostpath makes a directory for each volume. A volume's id is its path. All
// access goes through an os.Root, which no name or symbolic link can lead out of.
type hostpath struct {
	dir  string
	node string
}

func openHostpath(dir, node string) (*backend, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return nil, fmt.Errorf("--hostpath-root: %w", err)
	}
	h := &hostpath{dir: dir, node: node}
	return &backend{name: hostpathName, closer: h, hostpath: h, can: rpc.ControllerCapabilitySet{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME:     true,
		csi.ControllerServiceCapability_RPC_LIST_VOLUMES:             true,
		csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER: true,
	}}, nil
}

func (h *hostpath) Close() error { return nil }

// within opens the root for each call, since a disk may be mounted there later.
func (h *hostpath) within(do func(*os.Root) error) error {
	root, err := os.OpenRoot(h.dir)
	if err == nil {
		defer func() { _ = root.Close() }()
		err = do(root)
	}
	if _, coded := status.FromError(err); !coded {
		return status.Errorf(codes.Internal, "in --hostpath-root %s: %v", h.dir, err)
	}
	return err
}

func (h *hostpath) path(name string) string { return filepath.Join(h.dir, name) }

func isPlainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, `/\`)
}

func (h *hostpath) CreateVolume(_ context.Context, req *csi.CreateVolumeRequest, _ ...grpc.CallOption) (*csi.CreateVolumeResponse, error) {
	if !isPlainName(req.Name) {
		return nil, status.Errorf(codes.InvalidArgument, "%q cannot name a directory", req.Name)
	}
	for _, capability := range req.VolumeCapabilities {
		if capability.GetBlock() != nil {
			return nil, status.Error(codes.InvalidArgument, "hostpath volumes are directories, so volumeMode must be Filesystem")
		}
	}
	err := h.within(func(root *os.Root) error {
		if err := root.Mkdir(req.Name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if info, err := root.Lstat(req.Name); err == nil && !info.IsDir() {
			return status.Errorf(codes.AlreadyExists, "%s is there, and is not a directory", h.path(req.Name))
		}
		// Mkdir applies the umask, so set the mode again. The pod may run as any user.
		return root.Chmod(req.Name, 0o777)
	})
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: h.path(req.Name), CapacityBytes: req.CapacityRange.GetRequiredBytes()}}, nil
}

func (h *hostpath) DeleteVolume(_ context.Context, req *csi.DeleteVolumeRequest, _ ...grpc.CallOption) (*csi.DeleteVolumeResponse, error) {
	name := filepath.Base(req.VolumeId)
	if !isPlainName(name) || h.path(name) != req.VolumeId {
		return nil, status.Errorf(codes.InvalidArgument, "%s is not a volume under --hostpath-root %s", req.VolumeId, h.dir)
	}
	if err := h.within(func(root *os.Root) error { return root.RemoveAll(name) }); err != nil {
		return nil, err
	}
	return &csi.DeleteVolumeResponse{}, nil
}

// removeIfEmpty reports whether it removed the named volume. It cannot lose data.
func (h *hostpath) removeIfEmpty(name string) bool {
	return isPlainName(name) && h.within(func(root *os.Root) error { return root.Remove(name) }) == nil
}

func (h *hostpath) ListVolumes(context.Context, *csi.ListVolumesRequest, ...grpc.CallOption) (*csi.ListVolumesResponse, error) {
	found, err := os.ReadDir(h.dir)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	list := &csi.ListVolumesResponse{}
	for _, entry := range found {
		if entry.IsDir() && entry.Name() != "lost+found" {
			list.Entries = append(list.Entries, &csi.ListVolumesResponse_Entry{Volume: &csi.Volume{VolumeId: h.path(entry.Name())}})
		}
	}
	return list, nil
}

// node is the node that a backend's volumes are tied to, or empty.
func (b *backend) node() string {
	if b.hostpath == nil {
		return ""
	}
	return b.hostpath.node
}
