// Package controlplane runs a real Kubernetes control plane on 127.0.0.1, for
// tests, benchmarks and the demo.
//
// There is no kubelet, so callers write the status of pods and nodes
// themselves. Admission is stock but for two plugins: claims and
// volumes get their protection finalizers and new nodes their not-ready taint,
// which stay unless the controllers that remove them run.
package controlplane

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The clients' rate limits are high enough not to affect a measurement.
const (
	clientQPS   = 5000
	clientBurst = 10000
)

// Options says what to run besides etcd and kube-apiserver. Args come after the
// harness's own flags, so they replace a plain value and add to a list.
type Options struct {
	// Progress is told what is being fetched and started. It may be nil.
	Progress io.Writer
	// Controllers is kube-controller-manager's --controllers. With none, it is not started.
	Controllers           []string
	ControllerManagerArgs []string
	// Scheduler starts kube-scheduler.
	Scheduler bool
	// APIServerArgs can, for one, replace --service-cluster-ip-range=10.96.0.0/16
	// with a range for each family.
	APIServerArgs []string
	// NodeAddress is for a caller that adds a real node, as test/node does. The API server then listens there
	// instead of on 127.0.0.1, pods reach it through its Service, and they get their accounts' tokens.
	NodeAddress netip.Addr
}

// Cluster is a running control plane. Its methods may be called concurrently.
type Cluster struct {
	Config     *rest.Config // the administrator's; copy it before changing it
	Client     kubernetes.Interface
	Kubeconfig string // path of the administrator's kubeconfig
	Dir        string // logs and data; Stop removes it

	progress    io.Writer
	nodeAddress netip.Addr // the zero value if there is no real node
	credentials credentials

	restart               sync.Mutex // guards these two
	apiServer, etcdServer struct {
		server  server
		process *Process
	}

	mu        sync.Mutex
	processes []*Process
	stopped   bool
}

// Start fetches what is missing (see Binary) and returns once every server is
// ready. The context bounds only that; the cluster runs until Stop.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "trimtab-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, progress: opts.Progress, nodeAddress: opts.NodeAddress}
	if c.progress == nil {
		c.progress = io.Discard
	}
	if err := c.start(ctx, opts); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the control plane: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) (err error) {
	if c.credentials, err = writeCredentials(c.Dir, c.nodeAddress); err != nil {
		return err
	}
	etcdURL, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := c.startAPIServer(ctx, etcdURL, opts.APIServerArgs); err != nil {
		return err
	}
	if len(opts.Controllers) > 0 {
		if _, err := c.StartControllerManager(ctx, opts.Controllers, opts.ControllerManagerArgs...); err != nil {
			return err
		}
	}
	if opts.Scheduler {
		return c.StartScheduler(ctx)
	}
	return nil
}

// Stop ends every process that the cluster started and removes Dir. It may be
// called twice.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	// Kill the processes: their data is not needed, and after SIGTERM the API server waits up to a minute for open watches.
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	if err := os.RemoveAll(c.Dir); err != nil {
		fmt.Fprintln(c.progress, err)
	}
}
