package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/node"
)

// kubernetesMinor is that of the tests, which hack/tools/conformance pins.
const kubernetesMinor = "v1.34."

const corefile = `cluster.local:53 {
	bind ` + node.Address + `
	kubernetes cluster.local {
		kubeconfig %s trimtab
	}
}
`

// startCluster starts a node with cluster DNS. Unless stock is set, the controllers that the engine replaces are off.
func startCluster(ctx context.Context, stock bool) (*node.Cluster, error) {
	controllers := []string{"*"}
	if !stock {
		for _, name := range stockControllers() {
			controllers = append(controllers, "-"+name)
		}
	}
	cluster, err := node.Start(ctx, node.Options{
		Progress:              os.Stderr,
		Controllers:           controllers,
		ControllerManagerArgs: []string{"--allocate-node-cidrs", "--cluster-cidr=" + node.PodRange},
		KubeletArgs: []string{
			"--cluster-dns=" + node.Address,
			"--cluster-domain=cluster.local",
			// One Service test has the kubelet evict a pod that writes more than its limit.
			"--local-storage-capacity-isolation=true",
		},
	})
	if err != nil {
		return nil, err
	}

	version, err := cluster.Client.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(version.GitVersion, kubernetesMinor) {
		return nil, fmt.Errorf("the tests are for Kubernetes %sx, and the cluster has %s; "+
			"put micromamba on PATH, or name a folder with that version in KUBEBUILDER_ASSETS", kubernetesMinor, version.GitVersion)
	}
	return cluster, startDNS(ctx, cluster)
}

// startDNS runs CoreDNS beside the kubelet. In a pod, the taint tests would evict it.
func startDNS(ctx context.Context, cluster *node.Cluster) error {
	path, err := controlplane.Binary(ctx, "coredns", nil)
	if err != nil {
		return err
	}
	config := filepath.Join(cluster.Dir, "Corefile")
	if err := os.WriteFile(config, fmt.Appendf(nil, corefile, cluster.Kubeconfig), 0o644); err != nil {
		return err
	}

	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(node.Address, "53"))
	}}
	_, err = cluster.StartServer(ctx, path, []string{"-conf", config}, func(ctx context.Context) error {
		_, err := resolver.LookupHost(ctx, "kubernetes.default.svc.cluster.local.")
		return err
	})
	return err
}

// saveLogs copies the logs of the cluster's programs and of the engine, which would be lost with the namespaces.
func saveLogs(cluster *node.Cluster, out string) {
	programs, _ := filepath.Glob(filepath.Join(cluster.Dir, "*.log"))
	engine, _ := filepath.Glob("/var/log/containers/*_" + namespace + "_engine-*.log")
	for _, path := range append(programs, engine...) {
		log, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, filepath.Base(path)), log, 0o644)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "save a log:", err)
		}
	}
}
