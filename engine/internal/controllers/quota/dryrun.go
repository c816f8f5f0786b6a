package quota

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// Preview prices each object under each quota that counts it.
func Preview(ctx context.Context, r *dryrun.Walk, options Options) error {
	if r.Only != nil && r.Only.Namespace == "" {
		return nil
	}
	evaluators, err := liveEvaluators(ctx, r, options.Replace)
	if err != nil {
		return err
	}
	ks, err := newKinds(r.Host, nil)
	if err != nil {
		return err
	}
	if _, err := ks.discover(); err != nil {
		return err
	}
	now := r.Host.Clock.Now()
	for _, name := range slices.Sorted(maps.Keys(evaluators)) {
		s, exists, _ := ks.lookUp(name)
		if !exists {
			continue
		}
		err := dryrun.Ask(ctx, r, string(name), ks.lister(name, s, r.Namespace()), func(ctx context.Context, obj metav1.Object) error {
			for _, eval := range evaluators[name][obj.GetNamespace()] {
				if _, err := eval.price(ctx, item{name, s.GroupVersion().WithKind(s.Kind), obj, now}); dryrun.Tolerate(err) != nil {
					return err
				}
			}
			return nil
		})
		// Skip a kind that the user may not list. For example, few users who may read pods may list Secrets.
		if apierrors.IsForbidden(err) && !isShared(name) {
			r.Skip(decision.Subject{Kind: s.Kind, Name: "*"}, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// liveEvaluators returns an evaluator for each quota, by kind and then by namespace. If stock is true, it includes ResourceQuotas.
func liveEvaluators(ctx context.Context, r *dryrun.Walk, stock bool) (map[kindName]map[string][]*evaluator, error) {
	prices, err := newPricing(r.Host, r.Set)
	if err != nil {
		return nil, err
	}
	if prices, err = prices.withLiveDevices(ctx, r.Host.Client); err != nil {
		return nil, err
	}
	namespaces, err := r.Namespaces(ctx)
	if err != nil {
		return nil, err
	}
	source, err := newPolicyQuotas(r.Host)
	if err != nil {
		return nil, err
	}
	quotas, err := source.live(ctx, r.Namespace())
	if err != nil {
		return nil, err
	}
	if stock {
		found, err := dryrun.Fill(ctx, r, "resourcequotas", r.Host.Client.CoreV1().ResourceQuotas(r.Namespace()).List)
		if err != nil {
			return nil, err
		}
		for _, obj := range found.List() {
			if q := obj.(*corev1.ResourceQuota); q.Namespace != r.Host.Namespace || !kube.IsProbe(q) {
				quotas = append(quotas, &policyQuota{ObjectMeta: q.ObjectMeta, Spec: q.Spec})
			}
		}
	}
	all := map[kindName]map[string][]*evaluator{}
	for _, q := range quotas {
		namespace, err := namespaces.Get(ctx, q.Namespace)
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

// lister returns a function that lists a kind's objects in the same form as kinds.watch caches them.
func (ks *kinds) lister(name kindName, s served, namespace string) dryrun.List[runtime.Object] {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		core := ks.host.Client.CoreV1()
		switch {
		case name == pods:
			return core.Pods(namespace).List(ctx, options)
		case name == services:
			return core.Services(namespace).List(ctx, options)
		case name == claims:
			return core.PersistentVolumeClaims(namespace).List(ctx, options)
		case name == deviceClaims && s.Version == "v1":
			return ks.host.Client.ResourceV1().ResourceClaims(namespace).List(ctx, options)
		}
		return ks.metadata.Resource(s.GroupVersionResource).Namespace(namespace).List(ctx, options)
	}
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
