//go:build node

package chart

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// release is an installed engine. With the chart, its name is that of its namespace, Deployment and instance.
type release struct {
	name    string
	version version
}

// helm installs or upgrades the release, without waiting for its pods. Values is YAML, and may be empty.
func (w world) helm(verb string, r release, values string, flags ...string) {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "values.yaml")
	w.must(os.WriteFile(file, []byte(values), 0o644))
	args := []string{verb, r.name, r.version.chart(), "--namespace", r.name, "--values", file, "--set-string", "image.tag=" + r.version.tag}
	_, err := w.cluster.Helm(w.ctx, append(args, flags...)...)
	w.must(err)
}

// engine runs one of the engine's commands as the administrator, and returns all of its output.
func (w world) engine(r release, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	args = slices.Concat(args, []string{"--kubeconfig", w.cluster.Kubeconfig, "--namespace", r.name})
	output, err := exec.CommandContext(ctx, r.version.engine(), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("engine %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// enginePods lists the pods of the release's Deployment, with those that are being deleted.
func (w world) enginePods(ctx context.Context, r release) ([]corev1.Pod, error) {
	selector := "pod-template-hash, app.kubernetes.io/instance=" + r.name
	pods, err := w.cluster.Client.CoreV1().Pods(r.name).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// awaitRollout returns once a Deployment's pods are all new and ready, and the old ones have gone.
// It fails the test if a container of a new pod has restarted.
func (w world) awaitRollout(namespace, name string) {
	w.t.Helper()
	var pods *corev1.PodList
	w.await("the Deployment "+name+" has rolled out", func() error {
		deployment, err := w.cluster.Client.AppsV1().Deployments(namespace).Get(w.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration != deployment.Generation || status.UpdatedReplicas != want || status.ReadyReplicas != want {
			return fmt.Errorf("its status is %+v", status)
		}
		selector := "pod-template-hash, " + metav1.FormatLabelSelector(deployment.Spec.Selector)
		pods, err = w.cluster.Client.CoreV1().Pods(namespace).List(w.ctx, metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(pods.Items) != int(want) {
			return fmt.Errorf("it has %d pods", len(pods.Items))
		}
		return err
	})
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				w.t.Errorf("%s in %s has restarted: %v", container.Name, pod.Name, container.LastTerminationState.Terminated)
			}
		}
	}
}
