package nodeipam

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// noticeStock reports the ranges that the stock controller gives.
func (c *Controller) noticeStock() *kube.StockWrites {
	writes := c.host.NewStockWrites("node-ipam", kube.ControllerManager, stock().HowToStop())
	kube.NoticeStock(writes, c.nodes, kube.StockField[*corev1.Node]{
		Kind:   "Node",
		Action: "gave a pod range to",
		Path:   []any{"spec", "podCIDR"},
		Value:  func(node *corev1.Node) string { return node.Spec.PodCIDR },
	})
	return writes
}
