// Package node runs a Kubernetes cluster with one real node: containerd, a kubelet and kube-proxy.
// It needs root on Linux, but neither Docker nor a virtual machine.
//
// Call Start from the function that Run calls inside its namespaces. The machine's cgroups are read-only there,
// so pods' resource limits are not enforced. There is no cluster DNS, and no image can be pulled.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/trimtab/trimtab/test/controlplane"
)

const (
	// Name is the name of the Node object.
	Name = "node-1"
	// Address is the node's, and the API server's. It is from a range that is reserved for documentation.
	Address = "192.0.2.1"
	// PodRange holds the addresses of all pods, whatever the Node's spec says.
	PodRange = "10.244.0.0/22"
)

// Options configures the cluster. Args come after the harness's own flags.
type Options struct {
	// Progress is told what is being started. It may be nil.
	Progress io.Writer
	// Controllers is kube-controller-manager's --controllers. The default is "*".
	// Pods need the controllers for service accounts and for the root certificate. Without
	// the one for the node lifecycle, the node keeps its not-ready taint.
	Controllers           []string
	ControllerManagerArgs []string
	APIServerArgs         []string
	KubeletArgs           []string
	KubeProxyArgs         []string
}

// Cluster is a control plane with a node that is ready for pods. Its methods may be called concurrently.
// The logs of all its programs are in Dir.
type Cluster struct {
	*controlplane.Cluster
}

// Start returns once the node is ready and kube-proxy routes Services. The context bounds only that.
// A pod can be created in a namespace only after the controller manager has made its default account.
// The cluster, of which there can be only one, runs until the program ends.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if os.Getenv(envStage) != stageInside {
		return nil, errors.New("node.Start must be called inside node.Run, or the node would change this machine")
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Progress:      opts.Progress,
		APIServerArgs: opts.APIServerArgs,
		NodeAddress:   netip.MustParseAddr(Address),
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{Cluster: plane}
	if err := c.start(ctx, opts); err != nil {
		plane.Stop()
		return nil, fmt.Errorf("start the node: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	controllers := opts.Controllers
	if len(controllers) == 0 {
		controllers = []string{"*"}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := c.StartControllerManager(ctx, controllers, opts.ControllerManagerArgs...)
		return err
	})
	group.Go(func() error { return c.StartScheduler(ctx) })
	group.Go(func() error {
		if err := c.startContainerd(ctx); err != nil {
			return err
		}
		if err := c.BuildImage(ctx, Image{Names: []string{Busybox}}); err != nil {
			return err
		}
		if err := c.startKubelet(ctx, opts.KubeletArgs); err != nil {
			return err
		}
		return c.startKubeProxy(ctx, opts.KubeProxyArgs)
	})
	return group.Wait()
}
