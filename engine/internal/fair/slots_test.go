package fair

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run under synctest, so their clock is a fake one.

const slowCall = 150 * time.Millisecond

// use holds a slot for a time, and returns how long it waited for the slot.
func use(ctx context.Context, s *Slots, tenant string, hold time.Duration) time.Duration {
	start := time.Now()
	release, err := s.Acquire(ctx, tenant)
	waited := time.Since(start)
	if err == nil {
		time.Sleep(hold)
		release()
	}
	return waited
}

// flood keeps slow calls in flight for each tenant, until stop is called.
func flood(t *testing.T, s *Slots, calls int, tenants ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for i := range calls * len(tenants) {
		callers.Go(func() {
			for ctx.Err() == nil {
				use(ctx, s, tenants[i%len(tenants)], slowCall)
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
	}
}

func TestATenantThatIsAloneGetsEverySlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(4)
		start := time.Now()
		var callers sync.WaitGroup
		for range 40 {
			callers.Go(func() { use(t.Context(), s, "busy", slowCall) })
		}
		callers.Wait()
		if took := time.Since(start); took != 10*slowCall {
			t.Errorf("40 calls in 4 slots took %s", took)
		}
	})
}

func TestASlowCallWaitsForOneCallOfANoisyTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(2)
		defer flood(t, s, 200, "noisy")()
		for range 5 {
			time.Sleep(time.Second)
			if waited := use(t.Context(), s, "quiet", slowCall); waited > slowCall {
				t.Errorf("waited for %s", waited)
			}
		}
	})
}

func TestSlowTenantsLeaveASlotWhileAQuickOneNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(2)
		defer flood(t, s, 3, "a", "b", "c", "d", "e")()
		time.Sleep(2 * time.Second)

		var waited time.Duration
		for range 1000 {
			waited += use(t.Context(), s, "quick", time.Millisecond)
		}
		if waited > slowCall {
			t.Errorf("1,000 quick calls waited for %s in all", waited)
		}

		time.Sleep(reserveFor + slowCall)
		synctest.Wait()
		if s.held != 2 {
			t.Errorf("the quick tenant has left, and the slow ones hold %d of 2 slots", s.held)
		}
	})
}

func TestAWaiterLeavesWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(1)
		release, _ := s.Acquire(t.Context(), "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := s.Acquire(ctx, "b"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		release()
		if _, err := s.Acquire(ctx, "b"); err == nil {
			t.Error("a caller that has gone got a free slot")
		}
		if s.held+len(s.waiting)+len(s.tenants) != 0 {
			t.Errorf("left behind: %+v", s)
		}
	})
}

func TestSlotsAreNeitherLostNorExceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(3)
		var inUse atomic.Int64
		var callers sync.WaitGroup
		for seed := range uint64(50) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 100 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(30))*10*time.Millisecond)
					release, err := s.Acquire(ctx, fmt.Sprint(random.IntN(200)))
					cancel()
					if err != nil {
						continue
					}
					if inUse.Add(1) > 3 {
						t.Error("more than 3 slots are in use")
					}
					time.Sleep(time.Duration(random.IntN(3)) * 10 * time.Millisecond)
					inUse.Add(-1)
					release()
				}
			})
		}
		callers.Wait()

		time.Sleep(slowFor)
		use(t.Context(), s, "last", slowCall)
		if s.held+s.heldBySlow+len(s.waiting) != 0 || len(s.tenants) != 1 {
			t.Errorf("left behind: %+v", s)
		}
	})
}
