package csidriver

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"google.golang.org/grpc"
)

func TestSanity(t *testing.T) {
	// Ginkgo refuses -count and a second run, so it gets a process of its own.
	const envInside = "INSIDE_SANITY"
	if os.Getenv(envInside) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSanity$", "-test.timeout=5m")
		cmd.Env = append(cmd.Environ(), envInside+"=1")
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		if err := cmd.Run(); err != nil {
			t.Error(err)
		}
		return
	}

	opts := everything()
	_, _, socket := start(t, opts)

	config := sanity.NewTestConfig()
	config.ControllerAddress = socket
	config.Address = startNode(t, opts)
	config.TargetPath = filepath.Join(t.TempDir(), "target")
	config.StagingPath = filepath.Join(t.TempDir(), "staging")
	config.TestVolumeMutableParameters = map[string]string{"iops": "3000"}
	defer sanity.GinkgoTest(&config).Finalize()

	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FocusStrings = []string{`\[Controller Server\]`, "Identity Service"}
	suite.FailOnEmpty = true
	reporter.NoColor = true
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "CSI sanity", suite, reporter)
}

// node answers the little that the suite's controller part asks of a node.
type node struct {
	csi.UnimplementedNodeServer
	opts Options
}

func startNode(t *testing.T, opts Options) string {
	t.Helper()
	socket := socketPath(t)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, identity{opts: opts})
	csi.RegisterNodeServer(server, node{opts: opts})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket
}

func (n node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.opts.Nodes[0], AccessibleTopology: zones("a")[0]}, nil
}

func (node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (node) NodeUnpublishVolume(context.Context, *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, nil
}
