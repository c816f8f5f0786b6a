package node

import (
	"context"
	"net"
	"time"

	"github.com/trimtab/trimtab/test/controlplane"
)

func (c *Cluster) startKubeProxy(ctx context.Context, extra []string) error {
	path, err := controlplane.Binary(ctx, "kube-proxy", nil)
	if err != nil {
		return err
	}
	args := []string{
		"--kubeconfig=" + c.Kubeconfig,
		"--proxy-mode=iptables",
		"--cluster-cidr=" + PodRange,
		// With zeros, kube-proxy leaves the machine's conntrack settings as they are.
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-close-wait=0",
		"--conntrack-tcp-timeout-established=0",
		"--oom-score-adj=1",
	}
	_, err = c.StartServer(ctx, path, append(args, extra...), dialAPIService)
	return err
}

// dialAPIService succeeds once kube-proxy routes the Service through which pods reach the API server.
func dialAPIService(ctx context.Context) error {
	// A connection that starts before the rules exist is never answered, so give up on it early.
	dialer := net.Dialer{Timeout: 200 * time.Millisecond}
	connection, err := dialer.DialContext(ctx, "tcp", "10.96.0.1:443")
	if err != nil {
		return err
	}
	return connection.Close()
}
