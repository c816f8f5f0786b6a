package quota

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
)

// batcherFor returns the queue in which a namespace's requests wait. All that wait
// together are judged in turn against one read, and reserved by one write, so
// only other replicas can conflict.
func (c *Controller) batcherFor(namespace string) *kube.Batcher[*request] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batchers[namespace] == nil {
		c.batchers[namespace] = &kube.Batcher[*request]{Clock: c.host.Clock, Write: func(ctx context.Context, requests []*request) []error {
			ctx, cancel := context.WithTimeout(ctx, admission.Timeout)
			defer cancel()
			verdicts, err := c.reserve(ctx, namespace, requests)
			if err != nil {
				return slices.Repeat([]error{err}, len(requests))
			}
			return verdicts
		}}
	}
	return c.batchers[namespace]
}

// madeReservation is one reservation made, with what it takes to undo it.
type madeReservation struct {
	uid      types.UID
	more     corev1.ResourceList
	previous *reservation
}

// pendingStatus is a quota's status as a batch would leave it.
type pendingStatus struct {
	quota            *policyQuota
	status           status
	madeReservations []madeReservation
}

// reserve judges a batch by compare-and-swap, for as long as others get in first.
func (c *Controller) reserve(ctx context.Context, name string, requests []*request) ([]error, error) {
	namespace, err := c.namespaces.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	quotas := c.policyQuotas.cached(name)
	// Whoever has seen a quota's status may count on it, though this cache has not.
	live := len(quotas) == 0 || slices.ContainsFunc(quotas, func(q *policyQuota) bool { return q.Status.ObservedGeneration != q.Generation })
	// written has what earlier rounds got into some quotas before another conflicted.
	written := map[types.UID][]madeReservation{}
	for round := 0; ; round, live = round+1, true {
		if round > 1 {
			c.host.Clock.Sleep(rand.N(time.Duration(min(round, 10)) * time.Millisecond))
		}
		if live {
			if quotas, err = c.policyQuotas.live(ctx, name); err != nil {
				return nil, err
			}
		}
		pendingStatuses := make([]*pendingStatus, len(quotas))
		for i, q := range quotas {
			pendingStatuses[i] = &pendingStatus{quota: q, status: q.Status.clone()}
			pendingStatuses[i].undo(written[q.UID])
		}
		verdicts := make([]error, len(requests))
		for i, r := range requests {
			verdicts[i] = r.judge(pendingStatuses, c.host.Clock.Now().Add(c.options.ReservationTTL), func(q *policyQuota) requestCost { return r.requestCost(ctx, q, namespace) })
		}
		// A write would find out that the cache is stale, and a refusal would not.
		if !live && slices.ContainsFunc(verdicts, func(err error) bool { return err != nil }) {
			continue
		}
		if err := c.commit(ctx, pendingStatuses, written); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return verdicts, err
		}
	}
}

func (c *Controller) commit(ctx context.Context, pendingStatuses []*pendingStatus, written map[types.UID][]madeReservation) error {
	for _, d := range pendingStatuses {
		if len(d.madeReservations)+len(written[d.quota.UID]) == 0 {
			continue
		}
		if _, err := c.policyQuotas.write(ctx, d.quota, d.status); err != nil {
			return c.host.ReportRefusal(d.quota.reference(), "reserve in the status of PolicyQuota "+d.quota.Name, err)
		}
		written[d.quota.UID] = d.madeReservations
	}
	return nil
}

// judge books a request in every draft, or in none.
func (r *request) judge(pendingStatuses []*pendingStatus, expires time.Time, costFor func(*policyQuota) requestCost) error {
	increases := make([]corev1.ResourceList, len(pendingStatuses))
	for i, d := range pendingStatuses {
		if len(d.status.Hard) == 0 {
			continue // not counted yet, and so not enforced
		}
		var err error
		if increases[i], err = r.increase(d.quota.Name, d.status, costFor(d.quota)); err != nil {
			return err
		}
	}
	for i, d := range pendingStatuses {
		priced := costFor(d.quota)
		// A repeat adds nothing, yet must outlive the version that it replaces.
		repeat := d.status.reserved(r.uid) >= 0 && len(excess(priced.is.cost, priced.was.cost)) > 0
		if r.dryRun || (len(increases[i]) == 0 && !repeat) {
			continue
		}
		held := reservation{UID: r.uid, Resource: r.is.kind, Name: r.is.obj.GetName(), Usage: priced.is.cost, Expires: metav1.NewTime(expires)}
		if r.was != nil {
			held.Replaces = r.was.obj.GetResourceVersion()
		}
		d.addReservation(held, increases[i])
	}
	return nil
}

func (d *pendingStatus) addReservation(held reservation, more corev1.ResourceList) {
	made := madeReservation{uid: held.UID, more: more}
	if i := d.status.reserved(held.UID); i >= 0 {
		made.previous = new(d.status.Reservations[i])
		held.Usage = quotav1.Max(held.Usage, made.previous.Usage)
		if held.id() == made.previous.id() {
			// The leader must see that this is a renewal.
			held.Expires.Time = held.Expires.Add(time.Second)
		}
		d.status.Reservations[i] = held
	} else {
		d.status.Reservations = append(d.status.Reservations, held)
	}
	d.status.Used, d.madeReservations = quotav1.Add(d.status.Used, more), append(d.madeReservations, made)
}

func (d *pendingStatus) undo(madeReservations []madeReservation) {
	for _, made := range slices.Backward(madeReservations) {
		i := d.status.reserved(made.uid)
		if i < 0 {
			continue // a recount has dropped it, and its charge
		}
		if made.previous != nil {
			d.status.Reservations[i] = *made.previous
		} else {
			d.status.Reservations = slices.Delete(d.status.Reservations, i, i+1)
		}
		d.status.Used = quotav1.SubtractWithNonNegativeResult(d.status.Used, made.more)
	}
}
