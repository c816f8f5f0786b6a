package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/review"
	"github.com/trimtab/trimtab/engine/internal/view"
	"github.com/trimtab/trimtab/engine/internal/withdraw"
)

// Withdraw removes the bookkeeping on ResourceQuotas, and names the PolicyQuotas.
func Withdraw(ctx context.Context, job *withdraw.Job) error {
	source, err := newPolicyQuotas(job.Host)
	if err != nil {
		return err
	}
	ours, err := source.live(ctx, "")
	if err != nil {
		return err
	}
	for _, q := range ours {
		if job.Alone {
			job.Leave(policy.About(apiGroup+"/"+apiVersion, policyQuotaKind, q, ""), "it is no longer enforced")
		}
	}
	core := job.Host.Client.CoreV1()
	return review.Ask(ctx, job.Review, "resourcequotas", core.ResourceQuotas("").List, func(ctx context.Context, q *corev1.ResourceQuota) error {
		if q.Annotations[view.ChargedKeys] != "" {
			job.TakeIfAlone(policy.About("v1", "ResourceQuota", q, ""), "remove the annotation "+view.ChargedKeys, func() error {
				return loop.Patch(ctx, core.ResourceQuotas(q.Namespace), q.Name, loop.MetaPatch{Annotations: map[string]*string{view.ChargedKeys: nil}})
			})
		}
		return nil
	})
}
