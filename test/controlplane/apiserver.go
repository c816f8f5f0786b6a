package controlplane

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// RestartAPIServer kills the API server, which breaks every watch, and returns
// once a new one is ready at the same address with the same data.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.restart.Lock()
	defer c.restart.Unlock()
	c.apiServer.process.Kill()
	// The port cannot change, because clients know it. If it is taken, that is usually by a short-lived connection, so retry.
	return retryTakenPort(func() error { return c.launchAPIServer(ctx) })
}

func (c *Cluster) startAPIServer(ctx context.Context, etcdURL string, extra []string) error {
	var url string
	err := onFreePort(func(port int) error {
		url = "https://" + netip.AddrPortFrom(c.apiServerAddress(), uint16(port)).String()
		c.apiServer.server = server{
			name:  "kube-apiserver",
			args:  slices.Concat(c.servingArgs(port), c.apiServerArgs(etcdURL), c.nodeArgs(), extra),
			ready: func(ctx context.Context) error { return c.probeAPIServer(ctx, url) },
		}
		return c.launchAPIServer(ctx)
	})
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            url,
		BearerToken:     c.credentials.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.cert},
		QPS:             clientQPS,
		Burst:           clientBurst,
		// Each answer about Endpoints says that the kind is deprecated.
		WarningHandlerWithContext: rest.NoWarnings{},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig, err = c.writeKubeconfig("admin", metav1.NamespaceDefault, c.credentials.adminToken)
	return err
}

func (c *Cluster) launchAPIServer(ctx context.Context) error {
	p, err := c.launch(ctx, c.apiServer.server)
	if err == nil {
		c.apiServer.process = p
	}
	return err
}

func (c *Cluster) apiServerArgs(etcdURL string) []string {
	return []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + c.apiServerAddress().String(),
		"--advertise-address=" + c.apiServerAddress().String(),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--token-auth-file=" + c.credentials.tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.credentials.keyFile,
		"--service-account-signing-key-file=" + c.credentials.keyFile,
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", // as on OpenShift, so that a missing right shows
		"--allow-privileged",
	}
}

func (c *Cluster) apiServerAddress() netip.Addr {
	if c.nodeAddress.IsValid() {
		return c.nodeAddress
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// nodeArgs are the API server's flags that depend on whether there is a real node.
func (c *Cluster) nodeArgs() []string {
	if c.nodeAddress.IsValid() {
		return []string{"--kubelet-preferred-address-types=InternalIP"} // no DNS server knows the node's name
	}
	return []string{
		"--endpoint-reconciler-type=none",            // loopback is not a valid endpoint
		"--disable-admission-plugins=ServiceAccount", // or no pod could be made without its controller
	}
}

// probeAPIServer also waits for the objects that the server makes in the
// background, which /readyz does not cover.
func (c *Cluster) probeAPIServer(ctx context.Context, url string) error {
	for _, path := range []string{
		"/readyz",
		"/api/v1/namespaces/kube-system",
		"/api/v1/namespaces/kube-node-lease",
		"/api/v1/namespaces/default/services/kubernetes",
	} {
		if err := c.probe(ctx, http.MethodGet, url+path, c.credentials.adminToken, ""); err != nil {
			return err
		}
	}
	return nil
}
