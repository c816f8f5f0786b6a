package quota

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
)

// request is a create or an update on its way through the webhook.
type request struct {
	is  item
	was *item
	// uid is the object's. The API server sets it before validating admission.
	uid     types.UID
	dryRun  bool
	pricing pricing
	// costs are by quota, so that a retry asks the modules no second time.
	costs map[costKey]requestCost
}

type costKey struct {
	uid        types.UID
	generation int64
}

// requestCost is what a request means under one quota.
type requestCost struct {
	is, was price
	// refusal does not depend on how much is used.
	refusal error
}

// admit is the webhook. It charges the new price less the old.
func (c *Controller) admit(ctx context.Context, review *admissionv1.AdmissionRequest) (err error) {
	r := &request{dryRun: review.DryRun != nil && *review.DryRun, pricing: c.pricing, costs: map[costKey]requestCost{}}
	if r.is, err = decode(review, review.Object.Raw, c.host.Clock.Now()); err != nil {
		return err
	}
	if review.Operation == admissionv1.Update {
		was, err := decode(review, review.OldObject.Raw, c.host.Clock.Now())
		if err != nil {
			return err
		}
		r.was = &was
	}
	if r.is.kind == deviceClaims {
		if r.pricing, err = c.withLiveDevices(ctx, c.host.Control); err != nil {
			return err
		}
	}
	r.uid = cmp.Or(r.is.obj.GetUID(), review.UID)
	namespace, err := c.namespaces.Get(ctx, review.Namespace)
	if err != nil {
		return err
	}
	// Here, rather than at the desk, the modules are asked about many requests at once.
	for _, q := range c.policyQuotas.cached(review.Namespace) {
		r.requestCost(ctx, q, namespace)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.batcherFor(review.Namespace).Do(context.WithoutCancel(ctx), r)
}

func decode(review *admissionv1.AdmissionRequest, raw []byte, now time.Time) (item, error) {
	k := kindName(schema.GroupResource{Group: review.Resource.Group, Resource: review.Resource.Resource}.String())
	var obj metav1.Object = &metav1.PartialObjectMetadata{}
	switch {
	case k == pods:
		obj = &corev1.Pod{}
	case k == services:
		obj = &corev1.Service{}
	case k == claims:
		obj = &corev1.PersistentVolumeClaim{}
	case k == deviceClaims && review.Resource.Version == "v1":
		obj = &resourcev1.ResourceClaim{}
	}
	if err := json.Unmarshal(raw, obj); err != nil {
		return item{}, fmt.Errorf("read the %s: %w", review.Kind.Kind, err)
	}
	return item{k, schema.GroupVersionKind(review.Kind), obj, now}, nil
}

func (r *request) requestCost(ctx context.Context, q *policyQuota, namespace *corev1.Namespace) (priced requestCost) {
	key := costKey{q.UID, q.Generation}
	if known, ok := r.costs[key]; ok {
		return known
	}
	defer func() { r.costs[key] = priced }()
	if !slices.Contains(r.pricing.devices.kindsOf(q.Spec.Hard), r.is.kind) {
		return requestCost{}
	}
	var err error
	t := r.pricing.evaluator(q, &q.Spec, namespace)
	if priced.is, err = t.price(ctx, r.is); err == nil && r.was != nil {
		// An update may be what mends an object that a module fails on.
		if priced.was, err = t.price(ctx, *r.was); err != nil {
			priced.was, err = price{counts: true}, nil
		}
	}
	if err != nil {
		return requestCost{refusal: r.forbid("failed quota: %s: %s", q.Name, decision.Headline(err))}
	}
	// A pod that is older than the quota may stay as it is.
	if pod, ok := r.is.obj.(*corev1.Pod); ok && priced.is.counts && !priced.was.counts {
		if lacking := unspecified(pod, q.Spec.Hard); lacking != "" {
			priced.refusal = r.forbid("failed quota: %s: must specify %s", q.Name, lacking)
		}
	}
	return priced
}

// increase returns what a request adds to a quota's use, or refuses it. It is pure.
func (r *request) increase(name string, s status, priced requestCost) (corev1.ResourceList, error) {
	if priced.refusal != nil {
		return nil, priced.refusal
	}
	paid := priced.was.cost
	if i := s.reserved(r.uid); i >= 0 {
		paid = quotav1.Max(paid, s.Reservations[i].Usage)
	}
	more := quotav1.Mask(excess(priced.is.cost, paid), quotav1.ResourceNames(s.Hard))
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(more)) {
		if _, known := s.Used[key]; !known {
			unknown = append(unknown, string(key))
		}
	}
	if unknown != nil {
		return nil, r.forbid("status unknown for quota: %s, resources: %s", name, strings.Join(append([]string{strings.Join(unknown, ",")}, s.Warnings...), "; "))
	}
	// Only keys that grow: a quota that is over on one key still admits what needs others.
	fits, over := quotav1.LessThanOrEqual(quotav1.Mask(quotav1.Add(s.Used, more), quotav1.ResourceNames(more)), s.Hard)
	if fits {
		return more, nil
	}
	slices.Sort(over)
	list := func(amounts corev1.ResourceList) string {
		amounts = inFormatOf(s.Hard, amounts)
		var parts []string
		for _, key := range over {
			parts = append(parts, string(key)+"="+new(amounts[key]).String())
		}
		return strings.Join(parts, ",")
	}
	var notes string
	if len(s.Reservations) > 0 {
		notes = fmt.Sprintf("; used includes %d recent requests, which free their share if they were not stored", len(s.Reservations))
	}
	for _, voice := range priced.is.by {
		notes += "; priced by " + voice.String()
	}
	return nil, r.forbid("exceeded quota: %s, requested: %s, used: %s, limited: %s%s", name, list(more), list(s.Used), list(s.Hard), notes)
}

func (r *request) forbid(format string, args ...any) error {
	return apierrors.NewForbidden(r.is.kind.groupResource(), r.is.obj.GetName(), fmt.Errorf(format, args...))
}

func (s status) reserved(uid types.UID) int {
	return slices.IndexFunc(s.Reservations, func(held reservation) bool { return held.UID == uid })
}

// inFormatOf writes amounts as their limits are written: 512Mi beside 1Gi.
func inFormatOf(hard, amounts corev1.ResourceList) corev1.ResourceList {
	out := make(corev1.ResourceList, len(amounts))
	for key, amount := range amounts {
		fresh := count(0)
		fresh.Add(amount)
		fresh.Format = cmp.Or(hard[key].Format, fresh.Format)
		// A Quantity drops a suffix that it has no letter for, so 1000E would be
		// written as 1. And it reads a binary one as at most maxFigure.
		if fresh.CmpInt64(maxFigure) > 0 {
			fresh.Format = resource.DecimalExponent
		}
		out[key] = fresh
	}
	return out
}
