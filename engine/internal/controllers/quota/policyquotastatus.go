package quota

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
)

const (
	// tidyDelay spares the webhook a conflict after each create: a reservation
	// whose object is counted changes no figure, so its removal can wait.
	tidyDelay = 100 * time.Millisecond
	// clashDelay is how long a create holds quota when its name is taken.
	clashDelay = 2 * time.Second
	// lagPoll is how often to look again at an object that the cache lacks.
	lagPoll = time.Second
)

// syncPolicyQuota writes a PolicyQuota's status: what is counted, and what is reserved on top.
func (p *namespaceSync) syncPolicyQuota(ctx context.Context, q *policyQuota, a *quotaState) error {
	p.reportMalformed(q, a)
	a.noteReservations(q.Status.Reservations, p.now)
	ready, held := p.count(ctx, a, q, &q.Spec)
	if !ready {
		return held
	}
	if err := p.enforce(ctx, q.Namespace, a.ledger.evaluator.kinds()); err != nil {
		p.host.Events.Event(q.reference(), corev1.EventTypeWarning, "NotEnforced", err.Error())
		return err
	}
	next := status{ObservedGeneration: q.Generation, Hard: q.Spec.Hard, Warnings: slices.Concat(p.keyWarnings(a), p.coverageWarnings(a))}
	p.warn(q.reference(), a, next.Warnings)
	next.Warnings = append(next.Warnings, q.malformed.spec...)
	var reserved corev1.ResourceList
	for _, r := range q.Status.Reservations {
		if p.isOpen(ctx, r, a.reservedSince[r.id()], a.ledger) {
			var counted corev1.ResourceList
			if seen := a.ledger.lines[objectKey{r.Resource, r.Name}]; seen.uid == r.UID {
				counted = seen.cost
			}
			next.Reservations, reserved = append(next.Reservations, r), quotav1.Add(reserved, excess(r.Usage, counted))
		}
	}
	next.Used = a.ledger.used(reserved, q.Status.Used)

	if was := q.Status; was.ObservedGeneration == next.ObservedGeneration && quotav1.Equals(was.Hard, next.Hard) &&
		quotav1.Equals(was.Used, next.Used) && slices.Equal(was.Warnings, next.Warnings) && q.malformed.status == nil {
		if len(was.Reservations) == len(next.Reservations) {
			return held
		}
		if a.tidyAt.IsZero() {
			a.tidyAt = p.now.Add(tidyDelay)
		}
		if p.now.Before(a.tidyAt) {
			p.requeueAt(a.tidyAt)
			return held
		}
	}
	_, err := p.policyQuotas.write(ctx, q, next)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return held // the newer version's event brings us back
	case err == nil:
		a.tidyAt = time.Time{}
	}
	return errors.Join(held, p.host.ReportRefusal(q.reference(), "write the status of PolicyQuota "+q.Name, err))
}

// noteReservations starts the clock of each reservation that is new or renewed. A request
// was admitted before the leader saw it, so this can only hold its share for longer.
func (a *quotaState) noteReservations(reservations []reservation, now time.Time) {
	before := a.reservedSince
	a.reservedSince = make(map[reservationID]time.Time, len(reservations))
	for _, r := range reservations {
		since, seen := before[r.id()]
		if !seen {
			since = now
		}
		a.reservedSince[r.id()] = since
	}
}

// isOpen reports whether a reservation's request may still be stored unseen.
func (p *namespaceSync) isOpen(ctx context.Context, r reservation, since time.Time, l *ledger) bool {
	seen, exists := l.lines[objectKey{r.Resource, r.Name}]
	if _, deleted := p.namespaceState.deleted[r.UID]; deleted || r.isOvertaken(seen.uid, seen.version) {
		return false
	}
	deadline := since.Add(p.options.ReservationTTL)
	expires := deadline
	if exists && seen.uid != r.UID {
		expires = expires.Add(min(0, clashDelay-p.options.ReservationTTL))
	}
	if p.now.Before(expires) {
		p.requeueAt(expires)
		return true
	}
	// The request may well have been stored, and the cache be behind.
	s, known, _ := p.kinds.lookUp(r.Resource)
	if !known || r.Name == "" || !slices.Contains(l.evaluator.kinds(), r.Resource) {
		return false
	}
	live, err := p.kinds.metadata.Resource(s.GroupVersionResource).Namespace(p.namespace.Name).Get(ctx, r.Name, metav1.GetOptions{})
	open := err != nil || r.isOvertaken(live.UID, live.ResourceVersion)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		open = p.now.Before(deadline)
	}
	if open {
		p.requeueAt(p.now.Add(lagPoll))
	}
	return open
}

// isOvertaken reports whether an object shows the outcome of the request. An
// update is conditional on the version that it replaces, so once the object has
// a later one, the update is stored or never will be.
func (r reservation) isOvertaken(uid types.UID, version string) bool {
	if uid != r.UID || r.Replaces == "" {
		return uid == r.UID
	}
	order, err := resourceversion.CompareResourceVersion(version, r.Replaces)
	return order > 0 || (err != nil && version != r.Replaces)
}
