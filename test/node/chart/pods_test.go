//go:build node

package chart

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/trimtab/trimtab/test/node"
)

// createNamespace returns once pods can run in the namespace. If the test fails, it prints the namespace's state.
func (w world) createNamespace(name string, labels map[string]string) {
	w.t.Helper()
	core := w.cluster.Client.CoreV1()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := core.Namespaces().Create(w.ctx, namespace, metav1.CreateOptions{})
	w.must(err)
	w.reportOnFailure(name)
	w.await("the namespace "+name+" has its account and root certificate", func() error {
		if _, err := core.ServiceAccounts(name).Get(w.ctx, "default", metav1.GetOptions{}); err != nil {
			return err
		}
		_, err := core.ConfigMaps(name).Get(w.ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return err
	})
}

// shellPod runs a script once.
func shellPod(namespace, name, script string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers:                    []corev1.Container{{Name: "main", Image: node.Busybox, Command: []string{"sh", "-ec", script}}},
		},
	}
}

// listeningOn makes the pod ready only once it accepts connections at the port.
func listeningOn(port int32, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].StartupProbe = &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}},
		PeriodSeconds:    1,
		FailureThreshold: int32(patience.Seconds()),
	}
	return pod
}

func (w world) createPod(pod *corev1.Pod) {
	w.t.Helper()
	_, err := w.cluster.Client.CoreV1().Pods(pod.Namespace).Create(w.ctx, pod, metav1.CreateOptions{})
	w.must(err)
}

// awaitReady returns the pod once it is ready.
func (w world) awaitReady(namespace, name string) (pod *corev1.Pod) {
	w.t.Helper()
	w.await("the pod "+name+" is ready", func() (err error) {
		if pod, err = w.cluster.Client.CoreV1().Pods(namespace).Get(w.ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("it is %s", pod.Status.Phase)
	})
	return pod
}

// runPod creates a pod, requires that it succeeds, deletes it, and returns its output.
func (w world) runPod(pod *corev1.Pod) string {
	w.t.Helper()
	w.createPod(pod)
	pods := w.cluster.Client.CoreV1().Pods(pod.Namespace)
	var phase corev1.PodPhase
	w.await("the pod "+pod.Name+" has ended", func() error {
		current, err := pods.Get(w.ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		phase = current.Status.Phase
		if phase != corev1.PodSucceeded && phase != corev1.PodFailed {
			return fmt.Errorf("it is %s", phase)
		}
		return nil
	})
	output, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(w.ctx)
	w.must(err)
	if phase == corev1.PodFailed {
		w.t.Fatalf("the pod %s failed:\n%s", pod.Name, output)
	}
	w.must(pods.Delete(w.ctx, pod.Name, metav1.DeleteOptions{}))
	return string(output)
}

// isGone takes the results of a Get, and returns nil if the object does not exist.
func isGone[T metav1.Object](object T, err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%s is still there, with the finalizers %v", object.GetName(), object.GetFinalizers())
}
