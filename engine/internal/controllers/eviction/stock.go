package eviction

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// noticeStock reports the writes of the two stock controllers: a node's taints and health, and the mark on a pod that is evicted.
func (c *Controller) noticeStock() *kube.StockWrites {
	writes := c.host.NewStockWrites("eviction", kube.ControllerManager, stock().HowToStop())
	kube.NoticeStock(writes, c.api.nodeCache, kube.StockField[*corev1.Node]{
		Kind:   "Node",
		Action: "changed the taints of",
		Path:   []any{"spec", "taints"},
		Value: func(node *corev1.Node) (taints string) {
			for _, taint := range node.Spec.Taints {
				taints += taint.ToString() + " "
			}
			return taints
		},
	})
	kube.NoticeStock(writes, c.api.nodeCache, kube.StockField[*corev1.Node]{
		Kind:   "Node",
		Action: "set the condition Ready of",
		Path:   conditionField(string(corev1.NodeReady), "status"),
		Value: func(node *corev1.Node) string {
			if ready := readiness(node); ready != nil {
				return string(ready.Status)
			}
			return ""
		},
	})
	kube.NoticeStock(writes, c.api.podCache, kube.StockField[*corev1.Pod]{
		Kind:   "Pod",
		Action: "evicted",
		Path:   conditionField(string(corev1.DisruptionTarget), "reason"),
		Value: func(pod *corev1.Pod) string {
			for _, condition := range pod.Status.Conditions {
				if condition.Type == corev1.DisruptionTarget && condition.Reason == evictedReason {
					return evictedReason
				}
			}
			return ""
		},
	})
	return writes
}

func conditionField(conditionType, field string) []any {
	return []any{"status", "conditions", fieldpath.KeyByFields("type", conditionType), field}
}
