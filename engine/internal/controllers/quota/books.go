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

// news is what has happened in a namespace since its last reconcile.
type news struct {
	changed map[objectKey]struct{}
	deleted []types.UID
	// everything means that any price may have changed.
	everything bool
}

// books are the leader's accounts of one namespace.
type books struct {
	// news is guarded by the Controller's lock. The rest is the worker's.
	news     news
	accounts map[types.UID]*account
	// deleted is when objects went, in case they came and went between two recounts.
	deleted map[types.UID]time.Time
}

// account is the leader's state for one quota.
type account struct {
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

// pass is one reconcile of a namespace.
type pass struct {
	*Controller
	books     *books
	namespace *corev1.Namespace
	changed   []objectKey
	now       time.Time
	// next is when to come back without an event, or zero.
	next time.Time
}

func (p *pass) comeBack(at time.Time) { p.next = kube.Earlier(p.next, at) }

func (c *Controller) reconcile(ctx context.Context, name string) (kube.Result, error) {
	policyQuotas, resourceQuotas := c.quotasIn(name)
	b, news := c.takeNews(name, len(policyQuotas)+len(resourceQuotas) > 0)
	if b == nil {
		return kube.Result{}, nil
	}
	p := &pass{Controller: c, books: b, changed: slices.Collect(maps.Keys(news.changed)), now: c.host.Clock.Now()}
	maps.DeleteFunc(b.deleted, func(_ types.UID, at time.Time) bool { return p.now.Sub(at) > c.options.ReservationTTL })
	for _, uid := range news.deleted {
		b.deleted[uid] = p.now
	}
	var err error
	p.namespace, err = c.namespaces.Get(ctx, name)
	before := b.accounts
	b.accounts = map[types.UID]*account{}
	open := func(uid types.UID) *account {
		a := before[uid]
		if a == nil {
			a = &account{}
		}
		a.stale, b.accounts[uid] = a.stale || news.everything, a
		return a
	}
	if err != nil {
		return kube.Result{}, err // with no accounts, the next pass recounts
	}
	var errs []error
	for _, q := range policyQuotas {
		errs = append(errs, p.settle(ctx, q, open(q.UID)))
	}
	for _, q := range resourceQuotas {
		errs = append(errs, p.replenish(ctx, q, open(q.UID)))
	}
	return c.host.At(p.next), errors.Join(errs...)
}

// takeNews opens a namespace's books before the caches are read, so that no
// event falls between. It closes those that are not wanted.
func (c *Controller) takeNews(namespace string, wanted bool) (*books, news) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !wanted {
		delete(c.books, namespace)
		return nil, news{}
	}
	b := c.books[namespace]
	if b == nil {
		b = &books{deleted: map[types.UID]time.Time{}}
		c.books[namespace] = b
	}
	taken := b.news
	b.news = news{changed: map[objectKey]struct{}{}}
	return b, taken
}

// count brings an account's ledger up to date. It is not ready while a cache
// fills; held is the error of a module under `hold`.
func (p *pass) count(ctx context.Context, a *account, quota metav1.Object, spec *corev1.ResourceQuotaSpec) (ready bool, held error) {
	prices, devicesKnown := p.cachedPricing()
	counted, problems, ready := p.caches(prices.devices.kindsOf(spec.Hard))
	if !ready || !devicesKnown {
		a.stale = true
		p.comeBack(p.now.Add(fillPoll))
		return false, nil
	}
	if len(problems) > 0 {
		p.comeBack(p.now.Add(rediscovery))
	}
	t := prices.tariff(quota, spec, p.namespace)
	switch {
	case a.ledger == nil || !equality.Semantic.DeepEqual(a.spec, spec):
		a.ledger, held = recount(ctx, t, counted, a.ledger, p.now)
		a.ledger.arrived, a.inFlight = nil, inFlight{}
	case a.stale || !slices.Equal(a.ledger.counted, counted) || !t.sameMetadata(a.ledger.tariff):
		a.ledger, held = recount(ctx, t, counted, a.ledger, p.now)
	default:
		held = a.ledger.update(ctx, p.changed, p.now)
	}
	a.spec, a.stale, a.problems = spec, false, problems
	p.comeBack(a.ledger.due())
	return ctx.Err() == nil, held
}

func (t *tariff) sameMetadata(other *tariff) bool {
	return maps.Equal(t.namespace.Labels, other.namespace.Labels) && maps.Equal(t.namespace.Annotations, other.namespace.Annotations) &&
		maps.Equal(t.quota.Labels, other.quota.Labels) && maps.Equal(t.quota.Annotations, other.quota.Annotations)
}

// caches returns the full caches of the named kinds.
func (p *pass) caches(names []kindName) (counted []*kind, problems map[kindName]string, ready bool) {
	problems, ready = map[kindName]string{}, true
	for _, name := range names {
		switch k := p.kinds.watch(name); {
		case k == nil:
			_, _, sure := p.kinds.lookUp(name)
			problems[name], ready = "", ready && sure
		case k.informer.HasSynced():
			counted = append(counted, k)
		case k.trouble.Load() != nil:
			problems[name] = fmt.Sprintf("%s cannot be counted: %v", name, *k.trouble.Load())
			if apierrors.IsForbidden(*k.trouble.Load()) {
				problems[name] += fmt.Sprintf("; add %s to the chart's countedResources", name)
			}
		default:
			ready = false
		}
	}
	return counted, problems, ready
}
