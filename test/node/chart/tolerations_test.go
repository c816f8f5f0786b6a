//go:build node

package chart

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// toleration is how long a pod tolerates a node that is not ready or unreachable.
type toleration string

const (
	forEver toleration = "for ever"
	// byDefault is what the API server gives every pod.
	byDefault toleration = "300 s"
)

// checkToleration also checks that the pod has the engine's record of the original value exactly while it is raised.
func (w world) checkToleration(ctx context.Context, namespace, name string, want toleration) error {
	pod, err := w.cluster.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if got := tolerationOf(pod, taint); got != want {
			return fmt.Errorf("%s tolerates %s %s, want %s", name, taint, got, want)
		}
	}
	record, recorded := pod.Annotations["trimtab.dev/tolerations"]
	if recorded != (want == forEver) {
		return fmt.Errorf("%s tolerates a dead node %s, but the engine's record is %q", name, want, record)
	}
	return nil
}

func (w world) awaitToleration(namespace, name string, want toleration) {
	w.t.Helper()
	w.await(fmt.Sprintf("the toleration of %s is %s", name, want), func() error { return w.checkToleration(w.ctx, namespace, name, want) })
}

func tolerationOf(pod *corev1.Pod, taint string) toleration {
	for _, t := range pod.Spec.Tolerations {
		if t.Key != taint {
			continue
		}
		if t.TolerationSeconds == nil {
			return forEver
		}
		return toleration(fmt.Sprintf("%d s", *t.TolerationSeconds))
	}
	return "not at all"
}
