package ipam

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/controllers/ipam/pool"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
)

// allocation is a need with its rule, and then what it was given.
type allocation struct {
	allocationRequest
	rule rule
	got  *slot
}

// admit is the webhook. It decides every need before it reserves for any.
func (c *Services) admit(ctx context.Context, review *admissionv1.AdmissionRequest) ([]admission.Change, error) {
	select {
	case <-c.filled:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s, old := &corev1.Service{}, (*corev1.Service)(nil)
	err := json.Unmarshal(review.Object.Raw, s)
	if err == nil && review.Operation == admissionv1.Update {
		err = json.Unmarshal(review.OldObject.Raw, &old)
	}
	if err != nil {
		return nil, fmt.Errorf("read the Service: %w", err)
	}
	s.Namespace = review.Namespace
	if old == nil {
		// With an address of ours the API server might say 422. With none, it would
		// pick its own should the other Service go in the meantime.
		if exists, err := c.exists(ctx, s); err != nil {
			return nil, err
		} else if exists {
			return nil, apierrors.NewAlreadyExists(corev1.Resource("services"), s.Name)
		}
	}
	allocations, err := c.allocateFor(ctx, s, old)
	if err != nil || (review.DryRun != nil && *review.DryRun) {
		return nil, err
	}
	if err := c.fill(ctx, s, allocations); err != nil {
		return nil, err
	}
	return changes(s, old, allocations), nil
}

func forbid(s *corev1.Service, why string) error {
	return apierrors.NewForbidden(corev1.Resource("services"), s.Name, errors.New(why))
}

func (c *Services) allocateFor(ctx context.Context, s, old *corev1.Service) (allocations []allocation, err error) {
	namespace, err := c.namespaces.Get(ctx, s.Namespace)
	if err != nil {
		return nil, err
	}
	for _, n := range slices.Concat(addressRequests(s, old, c.allocator.families()), portRequests(s, old)) {
		r, err := c.decide(ctx, s, namespace, n)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			return nil, forbid(s, decision.Headline(err))
		case r.denial != "":
			return nil, forbid(s, fmt.Sprintf("module %s denied it: %s", r.by[0], r.denial))
		case n.requested != nil && !r.allows(n.requested.number):
			return nil, forbid(s, r.refusal(*n.requested))
		}
		allocations = append(allocations, allocation{allocationRequest: n, rule: r, got: n.requested})
	}
	return allocations, nil
}

// exists asks the API server only if the cache or a reservation suggests so.
func (c *Services) exists(ctx context.Context, s *corev1.Service) (bool, error) {
	if _, err := c.services.Services(s.Namespace).Get(s.Name); s.Name == "" || (err != nil && !c.allocator.reservationLasts(s.Namespace+"/"+s.Name+"/")) {
		return false, nil
	}
	_, err := c.unlimited.CoreV1().Services(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("look for the Service: %w", err)
	}
	return true, nil
}

// fill reserves for every grant that the modules bind, or for none.
func (c *Services) fill(ctx context.Context, s *corev1.Service, allocations []allocation) (err error) {
	// A retry under the same name gets the same reservations.
	owner, key := s.Namespace+"/"+s.GenerateName+"*"+rand.String(8), ""
	if s.Name != "" {
		owner, key = s.Namespace+"/"+s.Name, s.Namespace+"/"+s.Name
	}
	var reserved []slot
	defer func() {
		if err != nil {
			// While this request waited for a later slot, another may have taken an earlier one over.
			stillOurs := func(h reservation) bool { return strings.HasPrefix(h.holder, owner+"/") }
			for _, made := range reserved {
				c.release(context.WithoutCancel(ctx), made, stillOurs)
			}
		}
	}()
	own := func(candidate slot) bool {
		return slices.Contains(reserved, candidate) || (candidate.family == pool.Ports && slices.Contains(nodePortsOf(s), candidate.number.Port()))
	}
	for i := range allocations {
		g := &allocations[i]
		// The second address cannot be set without the first.
		needed := g.family != pool.Ports && i+1 < len(allocations) && allocations[i+1].family != pool.Ports && allocations[i+1].rule.binding
		if g.got != nil || (!g.rule.binding && !needed) {
			continue
		}
		// As in the API server, one port number over two protocols gets one node port.
		if twin := slices.IndexFunc(allocations, func(o allocation) bool {
			return g.family == pool.Ports && o.got != nil && o.port.Port == g.port.Port && o.port.Protocol != g.port.Protocol && g.rule.allows(o.got.number)
		}); twin >= 0 {
			g.got = allocations[twin].got
			continue
		}
		holder := fmt.Sprintf("%s/%s/%d", owner, g.family, g.index)
		g.got, err = c.reserve(ctx, g.family, g.rule, holder, key, own)
		// The API server would know nothing of what is excluded.
		if needed = needed || len(g.rule.exclude) > 0; err == nil && g.got == nil && g.rule.lenient && needed {
			g.got, err = c.reserve(ctx, g.family, rule{choices: c.allocatableRanges(g.family).stockChoices(), allowed: g.rule.allowed}, holder, key, own)
		}
		switch {
		case err != nil:
			return err
		case g.got != nil:
			reserved = append(reserved, *g.got)
		case !g.rule.lenient || needed:
			what := map[bool]string{true: "node port", false: "address"}[g.family == pool.Ports]
			return forbid(s, fmt.Sprintf("no %s is free in %s%s", what, g.rule.text, decision.DescribeContributors(g.rule.by)))
		}
	}
	return nil
}

// changes is the plan: what to set on the Service.
func changes(s, old *corev1.Service, allocations []allocation) (all []admission.Change) {
	addresses, given := slices.Clone(givenAddresses(s, old)), len(givenAddresses(s, old))
	var by []decision.Contributor
	for _, g := range allocations {
		if g.got == nil || g.requested != nil {
			continue
		}
		switch {
		case g.family != pool.Ports:
			addresses = append(addresses, g.got.String())
		case g.index == healthCheck:
			all = append(all, admission.Set("/spec/healthCheckNodePort", g.got.number.Port()))
		default:
			all = append(all, admission.Set(fmt.Sprintf("/spec/ports/%d/nodePort", g.index), g.got.number.Port()))
		}
		for _, voice := range g.rule.by {
			if !slices.Contains(by, voice) {
				by = append(by, voice)
			}
		}
	}
	if len(addresses) > given {
		all = append(all, admission.Set("/spec/clusterIP", addresses[0]), admission.Set("/spec/clusterIPs", addresses))
	}
	if by != nil {
		s = s.DeepCopy() // a shadow may still be reading its annotations
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, view.DecidedBy, decision.Annotation(by))
		all = append(all, admission.Set("/metadata/annotations", s.Annotations))
	}
	return all
}
