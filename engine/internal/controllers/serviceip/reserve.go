package serviceip

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	workReservation = "reservation"
	// slotAnnotation has the reserved address or port. That and the Lease's holder are version 1 of the format.
	slotAnnotation    = "trimtab.dev/reserves"
	versionAnnotation = "trimtab.dev/version"
	// reservationTTL is how long a reservation lasts. It is longer than a create may wait for other webhooks.
	reservationTTL = 15 * time.Second
	// reclaimAfter is enough for a usual create to be stored, and for every replica's
	// cache to show it. After that, a pool with nothing else free reuses the
	// reservation's slot, so that failing creates cannot drain the pool.
	reclaimAfter = 2 * time.Second
)

func leaseName(s slot) string {
	if s.family == pool.IPv6 {
		return "trimtab-reserved-" + strings.ReplaceAll(s.number.Addr(s.family).StringExpanded(), ":", "-")
	}
	return "trimtab-reserved-" + s.String()
}

func (c *Controller) leaseReference(s slot) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: c.host.Namespace, Name: leaseName(s)}
}

func (a *allocator) hasReservation(prefix string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.reservations {
		if strings.HasPrefix(h.holder, prefix) {
			return true
		}
	}
	return false
}

// pick finds a free slot and marks it reserved at once, so that this replica's requests never race for one.
// It also returns the slot's previous reservation. If there is no slot, wait says whether one may soon be reusable.
// It tries, in order:
//  1. A slot that the same holder has already reserved.
//  2. A slot with no reservation, or an expired one.
//  3. A slot whose reservation is older than reclaimAfter.
func (a *allocator) pick(
	family pool.Family, r rule, holder, key string, isOwn func(slot) bool, now time.Time,
) (picked *slot, before reservation, wait bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	take := func(s slot) (*slot, reservation, bool) {
		before := a.reservations[s]
		a.reservations[s] = reservation{holder: holder, since: now, uid: before.uid, version: before.version}
		return &s, before, false
	}

	for s, h := range a.reservations {
		if h.holder != holder || s.family != family {
			continue
		}
		allowed := r.allows(s.number) && r.allowed.Has(s.number)
		if allowed && !a.taken[family].Has(s.number) && !isOwn(s) {
			return take(s)
		}
	}

	for _, age := range []time.Duration{reservationTTL, reclaimAfter} {
		unavailable := func(n pool.Number) bool {
			h, held := a.reservations[slot{family, n}]
			held = held && now.Sub(h.since) < age
			wait = wait || (held && !isOwn(slot{family, n}))
			return held || isOwn(slot{family, n})
		}
		for _, choice := range r.choices {
			if n, ok := choice.One(r.allowed, key, a.taken[family], unavailable); ok {
				return take(slot{family, n})
			}
		}
	}

	// Also wait for a slot that is taken but was reserved just now. If its create fails, the API server frees it again.
	for s, h := range a.reservations {
		usable := s.family == family && r.allows(s.number) && !isOwn(s)
		wait = wait || (usable && now.Sub(h.since) < reclaimAfter)
	}
	return nil, reservation{}, wait
}

// reserve picks a slot and stores its reservation as a Lease. It returns nil if the rule's ranges are full.
// The Lease is named after the slot, so two replicas cannot both reserve it.
func (c *Controller) reserve(ctx context.Context, family pool.Family, r rule, holder, key string, isOwn func(slot) bool) (*slot, error) {
	for began := c.host.Clock.Now(); ctx.Err() == nil; {
		s, before, wait := c.allocator.pick(family, r, holder, key, isOwn, c.host.Clock.Now())
		if s == nil {
			if !wait {
				return nil, nil
			} else if c.host.Clock.Since(began) > 2*reclaimAfter {
				return nil, apierrors.NewTooManyRequests("other requests keep reserving all that is free in "+r.text+"; try again", 1)
			}
			c.host.Clock.Sleep(20 * time.Millisecond)
			continue
		}

		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name:            leaseName(*s),
				ResourceVersion: before.version,
				Labels:          map[string]string{kube.WorkLabel: workReservation},
				Annotations:     map[string]string{slotAnnotation: s.String(), versionAnnotation: "1"},
			},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &holder,
				LeaseDurationSeconds: new(int32(reservationTTL.Seconds())),
				RenewTime:            new(metav1.NewMicroTime(c.host.Clock.Now())),
			},
		}
		var err error
		if before.version == "" {
			lease, err = c.leases.Create(ctx, lease, metav1.CreateOptions{})
		} else {
			lease, err = c.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}

		c.allocator.confirmReservations(*s, holder, lease, err)
		if err == nil {
			return s, nil
		}
		lostRace := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		if !lostRace {
			return nil, c.host.ReportRefusal(c.leaseReference(*s), "reserve "+s.String(), err)
		}
	}
	return nil, ctx.Err()
}

// confirmReservations records the result of writing a Lease, unless a Lease event has changed the holder since.
func (a *allocator) confirmReservations(s slot, holder string, lease *coordinationv1.Lease, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch h, held := a.reservations[s]; {
	case !held || h.holder != holder:
	case err == nil:
		a.reservations[s] = reservation{holder, h.since, lease.UID, lease.ResourceVersion}
	case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
		a.reservations[s] = reservation{since: h.since} // Somebody else has it. The Lease's event will say who.
	default:
		delete(a.reservations, s)
	}
}

func (c *Controller) leaseChanged(was, is *coordinationv1.Lease) {
	lease := is
	if is == nil {
		lease = was
	}
	number, family, err := pool.ParseNumber(lease.Annotations[slotAnnotation])
	if err != nil || lease.Spec.HolderIdentity == nil {
		return
	}
	s := slot{family, number}
	a := c.allocator
	a.mu.Lock()
	defer a.mu.Unlock()
	if is != nil {
		a.reservations[s] = reservation{*is.Spec.HolderIdentity, c.host.Clock.Now(), is.UID, is.ResourceVersion}
	} else if h := a.reservations[s]; h.uid == was.UID || h.holder == "" {
		delete(a.reservations, s)
	}
}

// release deletes a reservation if isOver says so. Another request may take the slot over at
// any time, so the Lease is deleted only at the version that isOver was asked about.
func (c *Controller) release(ctx context.Context, s slot, isOver func(reservation) bool) {
	c.allocator.mu.Lock()
	h := c.allocator.reservations[s]
	over := isOver(h)
	if over && h.uid == "" {
		delete(c.allocator.reservations, s)
	}
	c.allocator.mu.Unlock()
	if !over || h.uid == "" {
		return
	}
	err := c.leases.Delete(ctx, leaseName(s), kube.Exactly(&metav1.ObjectMeta{UID: h.uid, ResourceVersion: h.version}))
	alreadyChanged := apierrors.IsNotFound(err) || apierrors.IsConflict(err)
	if err != nil && !alreadyChanged && ctx.Err() == nil {
		err = c.host.ReportRefusal(c.leaseReference(s), "delete the reservation", err)
		c.host.Log.Warn("could not release a reservation; it will expire", "reserves", s, "error", err)
	}
}

// markFreed expires the reservation of a slot that its holder got and then gave up, for example
// when the API server rolls back a create. Another request can then take over the Lease.
func (a *allocator) markFreed(s slot, namespace, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.reservations[s]
	prefix, _, generated := strings.Cut(h.holder, "*")
	service := namespace + "/" + name
	heldByService := strings.HasPrefix(h.holder, service+"/") || (generated && strings.HasPrefix(service, prefix))
	if h.uid != "" && heldByService {
		h.since = time.Time{}
		a.reservations[s] = h
	}
}

// expire deletes the expired reservations. Every replica runs it.
func (c *Controller) expire(ctx context.Context) {
	expired := func(h reservation) bool { return c.host.Clock.Since(h.since) > reservationTTL }
	var over []slot
	c.allocator.mu.Lock()
	for s, h := range c.allocator.reservations {
		if expired(h) {
			over = append(over, s)
		}
	}
	c.allocator.mu.Unlock()
	for _, s := range over {
		c.release(ctx, s, expired)
	}
}
