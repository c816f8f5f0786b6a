package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab/trimtab/test/node"
)

// awaitEngineAtWork gives the engine time to become the leader and to try its canaries.
func awaitEngineAtWork(ctx context.Context, cluster *node.Cluster) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, time.Second, time.Minute, true, func(context.Context) (bool, error) {
		last = checkEngineAtWork(ctx, cluster)
		return last == nil, nil
	})
	return cmp.Or(last, err)
}

// checkEngineAtWork fails unless the engine does the controllers' work, and no stock controller does.
// Without this check, the tests could pass and show nothing about the engine.
func checkEngineAtWork(ctx context.Context, cluster *node.Cluster) error {
	logs, _ := filepath.Glob(filepath.Join(cluster.Dir, "*-kube-controller-manager.log"))
	if len(logs) != 1 {
		return fmt.Errorf("found %d logs of kube-controller-manager; want one", len(logs))
	}
	log, err := os.ReadFile(logs[0])
	if err != nil {
		return err
	}
	pods, err := cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(pods.Items) != 1 {
		return fmt.Errorf("the engine has %d pods; want one", len(pods.Items))
	}
	pod := pods.Items[0]
	metrics, err := cluster.Client.CoreV1().Pods(namespace).ProxyGet("http", pod.Name, metricsPort, "/metrics", nil).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("get the engine's metrics: %w", err)
	}
	return errors.Join(checkStockIsOff(string(log)), checkCanaries(string(metrics)), checkNoRestart(pod), checkNodeRange(ctx, cluster))
}

// checkStockIsOff reads kube-controller-manager's log, which names each controller as started or as disabled.
func checkStockIsOff(log string) error {
	var disabled []string
	for _, match := range regexp.MustCompile(`"Warning: controller is disabled" controller="([^"]+)"`).FindAllStringSubmatch(log, -1) {
		disabled = append(disabled, match[1])
	}
	var problems []error
	for _, name := range stockControllers() {
		if !slices.Contains(disabled, name) {
			problems = append(problems, fmt.Errorf("kube-controller-manager has not disabled %s", name))
		}
	}
	return errors.Join(problems...)
}

// checkCanaries reads the engine's metrics. A controller with a canary works only while it sees no stock controller.
func checkCanaries(metrics string) error {
	var problems []error
	for _, name := range []string{"quota", "endpoints", "garbage"} {
		if !strings.Contains(metrics, fmt.Sprintf("\ntrimtab_stock_controller_off{controller=%q} 1\n", name)) {
			problems = append(problems, fmt.Errorf("the canary of %s does not show that the stock controller is off", name))
		}
	}
	return errors.Join(problems...)
}

// checkNoRestart catches a crash, which the tests' long timeouts would hide.
func checkNoRestart(pod corev1.Pod) error {
	for _, container := range pod.Status.ContainerStatuses {
		if container.RestartCount > 0 {
			return fmt.Errorf("the engine has restarted %d times", container.RestartCount)
		}
	}
	return nil
}

func checkNodeRange(ctx context.Context, cluster *node.Cluster) error {
	found, err := cluster.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if found.Spec.PodCIDR == "" {
		return errors.New("the engine has not given the node a pod range")
	}
	return nil
}
