package eviction

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall gives pods their own tolerations back, and removes the nodes' records.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	nodes := kube.Read(job.Walk, kube.Nodes())
	core := job.Host.Client.CoreV1()
	if err := job.Fill(ctx); err != nil {
		return err
	}
	for _, node := range nodes.List() {
		if node.Annotations[taintedAnnotation] != "" {
			job.TakeIfAlone(decision.About("v1", "Node", node, ""), "remove the annotation "+taintedAnnotation, func() error {
				return kube.Patch(ctx, core.Nodes(), node.Name, kube.MetaPatch{Annotations: map[string]*string{taintedAnnotation: nil}})
			})
		}
	}
	return dryrun.Ask(ctx, job.Walk, kube.Pods(), func(ctx context.Context, pod *kube.Pod) error {
		record := tolerationRecordOf(pod)
		about := decision.About("v1", "Pod", pod, "")
		switch {
		case record.By != job.Host.Namespace:
		case record.Version > recordVersion:
			job.Leave(about, "a newer engine raised its tolerations; upgrade this command")
		default:
			job.Take(about, "restore its tolerations", func() error {
				return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return restore(ctx, job.Host, pod, nodes.Get(pod.NodeName)) })
			})
		}
		return nil
	})
}

// restore gives a pod its own tolerations back. On a tainted node that takes
// two writes, liftPause apart, because the stock controller's timer is running. node is nil if it is gone.
func restore(ctx context.Context, host *kube.Host, pod *kube.Pod, node *corev1.Node) error {
	api := podWriter{client: host.Client, live: host.Live}
	var present []corev1.Taint
	if node != nil {
		present = noExecute(node.Spec.Taints)
	}
	for {
		live, err := api.livePod(ctx, pod)
		if err != nil || live == nil {
			return err
		}
		plan := planTolerations(live, nil, present, host.Namespace, host.Clock.Now())
		if err := api.setTolerations(ctx, live, plan); err != nil || plan.again.IsZero() {
			return err
		}
		host.Clock.Sleep(plan.again.Sub(host.Clock.Now()))
	}
}
