package namespace

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall names the deleted namespaces that nobody has begun to empty, as in a module's grace period.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	return dryrun.Ask(ctx, job.Walk, kube.Namespaces(), func(_ context.Context, ns *corev1.Namespace) error {
		if isDue(ns) && ns.Status.Conditions == nil {
			job.Leave(decision.About("v1", "Namespace", ns, ""),
				"it is deleted and not yet emptied; the stock controller gives no grace period, so save what it holds first")
		}
		return nil
	})
}
