package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// fillPoll is how often a quota looks whether a new cache has filled.
const fillPoll = 50 * time.Millisecond

// pendingChanges is what has happened in a namespace since its last reconcile.
type pendingChanges struct {
	changed map[objectKey]struct{}
	deleted []types.UID
	// everything means that any price may have changed.
	everything bool
}

// namespaceState are the leader's accounts of one namespace.
type namespaceState struct {
	// pendingChanges is guarded by the Controller's lock. The rest is the worker's.
	pendingChanges pendingChanges
	quotaStates    map[types.UID]*quotaState
	// deleted is when objects went, in case they came and went between two recounts.
	deleted map[types.UID]time.Time
}

// quotaState is the leader's state for one quota.
type quotaState struct {
	ledger *ledger
	// spec is the one that the ledger is for.
	spec *corev1.ResourceQuotaSpec
	// stale means that the ledger has missed news.
	stale bool
	// problems are the kinds that cannot be counted, and why.
	problems map[kindName]string
	warned   []string

	// tidyAt is when a PolicyQuota's spent reservations are worth a write.
	tidyAt time.Time
	// reservedSince is when this leader first saw each of a PolicyQuota's reservations.
	reservedSince map[reservationID]time.Time
	// malformed are the fields that an Event has named.
	malformed []string
	// inFlight is for a ResourceQuota.
	inFlight inFlight
}

// namespaceSync is one reconcile of a namespace.
type namespaceSync struct {
	*Controller
	namespaceState *namespaceState
	namespace      *corev1.Namespace
	changed        []objectKey
	now            time.Time
	// next is when to come back without an event, or zero.
	next time.Time
}

func (p *namespaceSync) requeueAt(at time.Time) { p.next = kube.Earlier(p.next, at) }

func (c *Controller) reconcile(ctx context.Context, name string) (kube.Result, error) {
	policyQuotas, resourceQuotas := c.quotasIn(name)
	b, pendingChanges := c.takeChanges(name, len(policyQuotas)+len(resourceQuotas) > 0)
	if b == nil {
		return kube.Result{}, nil
	}
	p := &namespaceSync{Controller: c, namespaceState: b, changed: slices.Collect(maps.Keys(pendingChanges.changed)), now: c.host.Clock.Now()}
	maps.DeleteFunc(b.deleted, func(_ types.UID, at time.Time) bool { return p.now.Sub(at) > c.options.ReservationTTL })
	for _, uid := range pendingChanges.deleted {
		b.deleted[uid] = p.now
	}
	var err error
	p.namespace, err = c.namespaces.Get(ctx, name)
	before := b.quotaStates
	b.quotaStates = map[types.UID]*quotaState{}
	open := func(uid types.UID) *quotaState {
		a := before[uid]
		if a == nil {
			a = &quotaState{}
		}
		a.stale, b.quotaStates[uid] = a.stale || pendingChanges.everything, a
		return a
	}
	if err != nil {
		return kube.Result{}, err // with no accounts, the next pass recounts
	}
	var errs []error
	for _, q := range policyQuotas {
		errs = append(errs, p.syncPolicyQuota(ctx, q, open(q.UID)))
	}
	for _, q := range resourceQuotas {
		errs = append(errs, p.syncResourceQuota(ctx, q, open(q.UID)))
	}
	return c.host.At(p.next), errors.Join(errs...)
}

// takeChanges opens a namespace's books before the caches are read, so that no
// event falls between. It closes those that are not wanted.
func (c *Controller) takeChanges(namespace string, wanted bool) (*namespaceState, pendingChanges) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !wanted {
		delete(c.namespaceState, namespace)
		return nil, pendingChanges{}
	}
	b := c.namespaceState[namespace]
	if b == nil {
		b = &namespaceState{deleted: map[types.UID]time.Time{}}
		c.namespaceState[namespace] = b
	}
	taken := b.pendingChanges
	b.pendingChanges = pendingChanges{changed: map[objectKey]struct{}{}}
	return b, taken
}

// count brings an account's ledger up to date. It is not ready while a cache
// fills; held is the error of a module under `hold`.
func (p *namespaceSync) count(ctx context.Context, a *quotaState, quota metav1.Object, spec *corev1.ResourceQuotaSpec) (ready bool, held error) {
	prices, devicesKnown := p.cachedPricing()
	counted, problems, ready := p.caches(prices.devices.kindsOf(spec.Hard))
	if !ready || !devicesKnown {
		a.stale = true
		p.requeueAt(p.now.Add(fillPoll))
		return false, nil
	}
	if len(problems) > 0 {
		p.requeueAt(p.now.Add(rediscovery))
	}
	t := prices.evaluator(quota, spec, p.namespace)
	switch {
	case a.ledger == nil || !equality.Semantic.DeepEqual(a.spec, spec):
		a.ledger, held = recount(ctx, t, counted, a.ledger, p.now)
		a.ledger.arrived, a.inFlight = nil, inFlight{}
	case a.stale || !slices.Equal(a.ledger.counted, counted) || !t.sameMetadata(a.ledger.evaluator):
		a.ledger, held = recount(ctx, t, counted, a.ledger, p.now)
	default:
		held = a.ledger.update(ctx, p.changed, p.now)
	}
	a.spec, a.stale, a.problems = spec, false, problems
	p.requeueAt(a.ledger.due())
	return ctx.Err() == nil, held
}

func (t *evaluator) sameMetadata(other *evaluator) bool {
	return maps.Equal(t.namespace.Labels, other.namespace.Labels) && maps.Equal(t.namespace.Annotations, other.namespace.Annotations) &&
		maps.Equal(t.quota.Labels, other.quota.Labels) && maps.Equal(t.quota.Annotations, other.quota.Annotations)
}

// caches returns the full caches of the named kinds.
func (p *namespaceSync) caches(names []kindName) (counted []*kind, problems map[kindName]string, ready bool) {
	problems, ready = map[kindName]string{}, true
	for _, name := range names {
		switch k := p.kinds.watch(name); {
		case k == nil:
			_, _, sure := p.kinds.lookUp(name)
			problems[name], ready = "", ready && sure
		case k.informer.HasSynced():
			counted = append(counted, k)
		case k.listError.Load() != nil:
			problems[name] = fmt.Sprintf("%s cannot be counted: %v", name, *k.listError.Load())
			if apierrors.IsForbidden(*k.listError.Load()) {
				problems[name] += fmt.Sprintf("; add %s to the chart's countedResources", name)
			}
		default:
			ready = false
		}
	}
	return counted, problems, ready
}
