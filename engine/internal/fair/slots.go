// Package fair shares a few slots among tenants, so that one tenant's backlog does not delay the others.
package fair

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// A tenant that holds a slot for slowUse counts as slow for the next slowFor.
	slowUse = 20 * time.Millisecond
	slowFor = 5 * time.Second
	// reserveFor is how long a slot is kept from the slow tenants after another tenant has asked for one.
	reserveFor = 5 * time.Second
)

// Slots is a semaphore with two rules:
//   - A freed slot goes to the waiting tenant that holds the fewest. Among equals, it goes to the one that has waited longest.
//   - While a tenant that is not slow uses the slots, the slow tenants together leave one of them free.
//     Otherwise each of its quick calls would wait for the end of a slow one.
//
// A tenant that is alone gets every slot.
type Slots struct {
	size int

	mu         sync.Mutex
	held       int
	heldBySlow int
	// tenants has those that hold a slot, wait for one, or are slow.
	tenants map[string]*tenantState
	// waiting has the tenants with waiters. One that gets a slot moves to the end.
	waiting []*tenantState
	// quick is the last tenant that asked for a slot while it was not slow, and quickAt is when it asked.
	quick   string
	quickAt time.Time
}

type tenantState struct {
	name      string
	held      int
	waiters   []chan grant
	slowUntil time.Time
}

func (t *tenantState) isSlow(now time.Time) bool { return now.Before(t.slowUntil) }

func (t *tenantState) isForgettable(now time.Time) bool {
	return t.held == 0 && len(t.waiters) == 0 && !t.isSlow(now)
}

// grant is one use of a slot.
type grant struct {
	tenant *tenantState
	since  time.Time
	// slow means that the slot is counted in heldBySlow.
	slow bool
}

// NewSlots returns n slots. n must be positive.
func NewSlots(n int) *Slots {
	return &Slots{size: n, tenants: map[string]*tenantState{}}
}

// Acquire waits for a slot. The caller calls release exactly once. If ctx ends first, Acquire returns its error.
// One tenant's calls get their slots in the order in which they came.
func (s *Slots) Acquire(ctx context.Context, tenant string) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	s.mu.Lock()
	now := time.Now()
	t := s.arrive(tenant, now)
	if len(t.waiters) == 0 && s.mayTake(t, now) {
		g := s.take(t, now)
		s.mu.Unlock()
		return func() { s.release(g) }, nil
	}
	granted := make(chan grant, 1)
	if len(t.waiters) == 0 {
		s.waiting = append(s.waiting, t)
	}
	t.waiters = append(t.waiters, granted)
	s.mu.Unlock()

	select {
	case g := <-granted:
		return func() { s.release(g) }, nil
	case <-ctx.Done():
		if !s.stopWaiting(t, granted) {
			s.release(<-granted)
		}
		return nil, ctx.Err()
	}
}

func (s *Slots) arrive(tenant string, now time.Time) *tenantState {
	t := s.tenants[tenant]
	if t == nil {
		t = &tenantState{name: tenant}
		s.tenants[tenant] = t
	}
	if !t.isSlow(now) {
		s.quick = tenant
		s.quickAt = now
	}
	return t
}

func (s *Slots) mayTake(t *tenantState, now time.Time) bool {
	if s.held == s.size {
		return false
	}
	reserving := s.size > 1 && now.Sub(s.quickAt) < reserveFor
	return !reserving || !t.isSlow(now) || s.heldBySlow < s.size-1
}

func (s *Slots) take(t *tenantState, now time.Time) grant {
	g := grant{tenant: t, since: now, slow: t.isSlow(now)}
	t.held++
	s.held++
	if g.slow {
		s.heldBySlow++
	}
	return g
}

// stopWaiting removes a waiter. It returns false if the waiter has already been given a slot.
func (s *Slots) stopWaiting(t *tenantState, waiter chan grant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(t.waiters, waiter)
	if i < 0 {
		return false
	}
	t.waiters = slices.Delete(t.waiters, i, i+1)
	if len(t.waiters) == 0 {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *tenantState) bool { return other == t })
	}
	if t.isForgettable(time.Now()) {
		delete(s.tenants, t.name)
	}
	return true
}

func (s *Slots) release(g grant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	t := g.tenant
	t.held--
	s.held--
	if g.slow {
		s.heldBySlow--
	}

	if now.Sub(g.since) >= slowUse {
		s.markSlow(t, now)
	} else if t.isForgettable(now) {
		delete(s.tenants, t.name)
	}
	for s.serveNext(now) {
	}
}

func (s *Slots) markSlow(t *tenantState, now time.Time) {
	t.slowUntil = now.Add(slowFor)
	if s.quick == t.name {
		s.quickAt = time.Time{} // No slot is reserved for a tenant that has turned out to be slow.
	}
	// Slow calls are few in any second, so this is a cheap place to forget the tenants that were slow and have left.
	maps.DeleteFunc(s.tenants, func(_ string, other *tenantState) bool { return other.isForgettable(now) })
}

// serveNext gives a slot to one waiter. It returns false if none may have one.
func (s *Slots) serveNext(now time.Time) bool {
	next := -1
	for i, t := range s.waiting {
		holdsFewer := next < 0 || t.held < s.waiting[next].held
		if holdsFewer && s.mayTake(t, now) {
			next = i
		}
	}
	if next < 0 {
		return false
	}

	t := s.waiting[next]
	t.waiters[0] <- s.take(t, now)
	t.waiters = t.waiters[1:]
	s.waiting = slices.Delete(s.waiting, next, next+1)
	if len(t.waiters) > 0 {
		s.waiting = append(s.waiting, t)
	}
	return true
}
