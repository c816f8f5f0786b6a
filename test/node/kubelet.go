package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/controlplane"
)

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://` + containerdSocket + `
volumePluginDir: /var/lib/kubelet/flexvolume # the default is in the machine's /usr
resolvConf: "" # the machine's DNS servers cannot be reached
maxPods: 250
kubeAPIQPS: 1000
kubeAPIBurst: 1000

# The kubelet manages no cgroup, so it takes the machine as it is.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 1 # a process may always raise its score, but not lower it

# A full disk on the machine must not evict pods, or delete images that cannot be pulled again.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false

# The API server has no client certificate for logs and exec. Nothing outside the namespace can reach this port.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
`

func (c *Cluster) startKubelet(ctx context.Context, extra []string) error {
	path, err := controlplane.Binary(ctx, "kubelet", nil)
	if err != nil {
		return err
	}
	configFile := filepath.Join(c.Dir, "kubelet.yaml")
	if err := os.WriteFile(configFile, []byte(kubeletConfig), 0o644); err != nil {
		return err
	}
	args := []string{"--config=" + configFile, "--kubeconfig=" + c.Kubeconfig, "--node-ip=" + Address}
	_, err = c.StartServer(ctx, path, append(args, extra...), c.checkNodeReady)
	return err
}

func (c *Cluster) checkNodeReady(ctx context.Context) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	if !ready {
		return fmt.Errorf("the node's conditions are %v", node.Status.Conditions)
	}
	return nil
}
