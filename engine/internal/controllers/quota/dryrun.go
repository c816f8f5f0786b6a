package quota

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// Preview implements controller.Previewer. It prices each object under each quota that counts it.
func (o *Options) Preview(ctx context.Context, walk *dryrun.Walk, _ string) error {
	if walk.Only != nil && walk.Only.Namespace == "" {
		return nil
	}
	evaluators, err := liveEvaluators(ctx, walk, o.Replace)
	if err != nil {
		return err
	}
	catalog, err := walk.Live().Discover()
	if err != nil {
		return err
	}
	kinds := countable(catalog)
	now := walk.Clock.Now()
	for _, name := range slices.Sorted(maps.Keys(evaluators)) {
		s, exists := kinds[name]
		if !exists {
			continue
		}
		err := dryrun.Ask(ctx, walk, s.resource(), func(ctx context.Context, obj metav1.Object) error {
			for _, eval := range evaluators[name][obj.GetNamespace()] {
				if _, err := eval.price(ctx, item{name, s.GroupVersion().WithKind(s.Kind), obj, now}); dryrun.Tolerate(err) != nil {
					return err
				}
			}
			return nil
		})
		// Skip a kind that the user may not list. For example, few users who may read pods may list Secrets.
		if apierrors.IsForbidden(err) && !isShared(name) {
			walk.Skip(decision.Subject{Kind: s.Kind, Name: "*"}, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// liveEvaluators returns an evaluator for each quota, by kind and then by namespace. If stock is true, it includes ResourceQuotas.
func liveEvaluators(ctx context.Context, walk *dryrun.Walk, stock bool) (map[kindName]map[string][]*evaluator, error) {
	prices, err := newPricing(walk.Live(), walk.Set)
	if err != nil {
		return nil, err
	}
	if prices, err = prices.withLiveDevices(ctx, walk.Live()); err != nil {
		return nil, err
	}
	namespaces := kube.Read(walk, kube.Namespaces())
	if err := walk.Fill(ctx); err != nil {
		return nil, err
	}
	quotas, err := fetchPolicyQuotas(ctx, walk.Live(), walk.Namespace())
	if err != nil {
		return nil, err
	}
	if stock {
		found, err := kube.FetchAll(ctx, walk.Live(), kube.ResourceQuotas().In(walk.Namespace()))
		if err != nil {
			return nil, err
		}
		for _, q := range found {
			if q.Namespace != walk.EngineNamespace || !kube.IsProbe(q) {
				quotas = append(quotas, &policyQuota{ObjectMeta: q.ObjectMeta, Spec: q.Spec})
			}
		}
	}
	all := map[kindName]map[string][]*evaluator{}
	for _, q := range quotas {
		namespace, err := namespaces.GetOrFetch(ctx, q.Namespace)
		if err != nil {
			return nil, err
		}
		for _, k := range prices.devices.kindsOf(q.Spec.Hard) {
			if all[k] == nil {
				all[k] = map[string][]*evaluator{}
			}
			all[k][q.Namespace] = append(all[k][q.Namespace], prices.evaluator(q, &q.Spec, namespace))
		}
	}
	return all, nil
}

func (e *evaluator) effect(usage corev1.ResourceList, answer *sdk.QuotaUsageAnswer) decision.Outcome {
	var cost corev1.ResourceList
	if answer.Exempt == nil || !*answer.Exempt {
		cost = inFormatOf(e.hard, e.masked(usage, answer.Usage))
	}
	outcome := make(decision.Outcome, len(e.hard))
	for key := range e.hard {
		outcome[string(key)] = new(cost[key]).String()
	}
	return outcome
}
