package ipam

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/controllers/ipam/pool"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	workReservation = "reservation"
	// slotAnnotation has the address or port. With the holder, it is version 1 of the format.
	slotAnnotation, versionAnnotation = "trimtab.dev/reserves", "trimtab.dev/version"
	// holdFor outlasts the other webhooks that a create may wait for.
	holdFor = 15 * time.Second
	// settleFor is enough for any usual create to be stored, and for every
	// replica's cache to show it. After that, a pool with nothing else left takes a
	// reservation back, so that failing creates cannot drain it.
	settleFor = 2 * time.Second
)

func leaseName(s slot) string {
	if s.family == pool.IPv6 {
		return "trimtab-reserved-" + strings.ReplaceAll(s.number.Addr(s.family).StringExpanded(), ":", "-")
	}
	return "trimtab-reserved-" + s.String()
}

func (c *Services) leaseReference(s slot) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: c.host.Namespace, Name: leaseName(s)}
}

func (b *allocator) reservationLasts(prefix string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.holds {
		if strings.HasPrefix(h.holder, prefix) {
			return true
		}
	}
	return false
}

// pick marks a slot as held at once, so that this replica's requests never race
// for one. It returns the hold that was there. With no slot, wait says whether
// one may yet be taken back.
func (b *allocator) pick(family pool.Family, r rule, holder, key string, own func(slot) bool, now time.Time) (picked *slot, before reservation, wait bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	take := func(s slot) (*slot, reservation, bool) {
		before := b.holds[s]
		b.holds[s] = reservation{holder: holder, since: now, uid: before.uid, version: before.version}
		return &s, before, false
	}
	for s, h := range b.holds {
		if h.holder == holder && s.family == family && r.allows(s.number) && r.allowed.Has(s.number) && !b.taken[family].Has(s.number) && !own(s) {
			return take(s)
		}
	}
	for _, age := range []time.Duration{holdFor, settleFor} {
		for _, choice := range r.choices {
			if n, ok := choice.One(r.allowed, key, b.taken[family], func(n pool.Number) bool {
				h, held := b.holds[slot{family, n}]
				held = held && now.Sub(h.since) < age
				wait = wait || (held && !own(slot{family, n}))
				return held || own(slot{family, n})
			}); ok {
				return take(slot{family, n})
			}
		}
	}
	// An address that a failing create has just been given will be rolled back.
	for s, h := range b.holds {
		wait = wait || (s.family == family && r.allows(s.number) && !own(s) && now.Sub(h.since) < settleFor)
	}
	return nil, reservation{}, wait
}

// reserve returns nil if the rule's ranges are full. The Lease's name is what
// keeps two replicas from giving out one slot.
func (c *Services) reserve(ctx context.Context, family pool.Family, r rule, holder, key string, own func(slot) bool) (*slot, error) {
	for began := c.host.Clock.Now(); ctx.Err() == nil; {
		s, before, wait := c.allocator.pick(family, r, holder, key, own, c.host.Clock.Now())
		if s == nil {
			if !wait {
				return nil, nil
			} else if c.host.Clock.Since(began) > 2*settleFor {
				return nil, apierrors.NewTooManyRequests("other requests keep reserving all that is free in "+r.text+"; try again", 1)
			}
			c.host.Clock.Sleep(20 * time.Millisecond)
			continue
		}
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name: leaseName(*s), ResourceVersion: before.version,
				Labels: map[string]string{kube.WorkLabel: workReservation}, Annotations: map[string]string{slotAnnotation: s.String(), versionAnnotation: "1"},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(holdFor.Seconds())), RenewTime: new(metav1.NewMicroTime(c.host.Clock.Now()))},
		}
		var err error
		if before.version == "" {
			lease, err = c.leases.Create(ctx, lease, metav1.CreateOptions{})
		} else {
			lease, err = c.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		if c.allocator.confirmReservations(*s, holder, lease, err); err == nil {
			return s, nil
		} else if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return nil, c.host.ReportRefusal(c.leaseReference(*s), "reserve "+s.String(), err)
		}
	}
	return nil, ctx.Err()
}

// confirmReservations records what came of writing a Lease, unless the cache has spoken since.
func (b *allocator) confirmReservations(s slot, holder string, lease *coordinationv1.Lease, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch h, held := b.holds[s]; {
	case !held || h.holder != holder:
	case err == nil:
		b.holds[s] = reservation{holder, h.since, lease.UID, lease.ResourceVersion}
	case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
		b.holds[s] = reservation{since: h.since} // somebody's; the cache will say whose
	default:
		delete(b.holds, s)
	}
}

func (c *Services) leaseChanged(was, is *coordinationv1.Lease) {
	lease := is
	if is == nil {
		lease = was
	}
	number, family, err := pool.ParseNumber(lease.Annotations[slotAnnotation])
	if err != nil || lease.Spec.HolderIdentity == nil {
		return
	}
	s, b := slot{family, number}, c.allocator
	b.mu.Lock()
	defer b.mu.Unlock()
	if is != nil {
		b.holds[s] = reservation{*is.Spec.HolderIdentity, c.host.Clock.Now(), is.UID, is.ResourceVersion}
	} else if h := b.holds[s]; h.uid == was.UID || h.holder == "" {
		delete(b.holds, s)
	}
}

// release deletes a reservation if isOver says so. Another request may take the slot over at
// any time, so the Lease is deleted only at the version that isOver was asked about.
func (c *Services) release(ctx context.Context, s slot, isOver func(reservation) bool) {
	c.allocator.mu.Lock()
	h := c.allocator.holds[s]
	over := isOver(h)
	if over && h.uid == "" {
		delete(c.allocator.holds, s)
	}
	c.allocator.mu.Unlock()
	if !over || h.uid == "" {
		return
	}
	err := c.leases.Delete(ctx, leaseName(s), kube.Exactly(&metav1.ObjectMeta{UID: h.uid, ResourceVersion: h.version}))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
		err = c.host.ReportRefusal(c.leaseReference(s), "delete the reservation", err)
		c.host.Log.Warn("could not release a reservation; it will expire", "reserves", s, "error", err)
	}
}

// freed forgets the reservation of a slot that its holder has had and given up,
// as when the API server rolls a create back. The Lease is then there to take over.
func (b *allocator) freed(s slot, namespace, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.holds[s]
	prefix, _, generated := strings.Cut(h.holder, "*")
	if service := namespace + "/" + name; h.uid != "" && (strings.HasPrefix(h.holder, service+"/") || (generated && strings.HasPrefix(service, prefix))) {
		h.since = time.Time{}
		b.holds[s] = h
	}
}

// expire deletes the reservations that are over. Any replica may.
func (c *Services) expire(ctx context.Context) {
	expired := func(h reservation) bool { return c.host.Clock.Since(h.since) > holdFor }
	var over []slot
	c.allocator.mu.Lock()
	for s, h := range c.allocator.holds {
		if expired(h) {
			over = append(over, s)
		}
	}
	c.allocator.mu.Unlock()
	for _, s := range over {
		c.release(ctx, s, expired)
	}
}
