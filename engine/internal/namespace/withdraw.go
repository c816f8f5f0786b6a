package namespace

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/review"
	"github.com/trimtab/trimtab/engine/internal/withdraw"
)

// Withdraw names the deleted namespaces that nobody has begun to empty, as in a module's grace period.
func Withdraw(ctx context.Context, job *withdraw.Job) error {
	return review.Ask(ctx, job.Review, "namespaces", job.Host.Client.CoreV1().Namespaces().List, func(_ context.Context, ns *corev1.Namespace) error {
		if isDue(ns) && ns.Status.Conditions == nil {
			job.Leave(policy.About("v1", "Namespace", ns, ""), "it is deleted and not yet emptied; the stock controller gives no grace period, so save what it holds first")
		}
		return nil
	})
}
