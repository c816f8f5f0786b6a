package admission

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// These tests run under synctest, so their clock is a fake one.

// taking returns a judge that admits a request after a time, unless it is cancelled.
func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// burst sends requests at once. The function that it returns waits for them, and counts those that were throttled.
func burst(t *testing.T, th *throttle, namespace string, requests int, judge func(context.Context) error) func() int {
	var callers sync.WaitGroup
	var count atomic.Int64
	for range requests {
		callers.Go(func() {
			if errors.Is(th.do(t.Context(), namespace, judge), errThrottled) {
				count.Add(1)
			}
		})
	}
	synctest.Wait()
	return func() int {
		callers.Wait()
		return int(count.Load())
	}
}

func TestAQuickBurstOfAnySizeIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if n := burst(t, &throttle{}, "busy", 1000, taking(maxWait-time.Millisecond))(); n != 0 {
			t.Errorf("%d requests were throttled", n)
		}
	})
}

func TestSlowRequestsAreThrottledInTheirOwnNamespaceOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := &throttle{}
		noisy := burst(t, th, "noisy", 200, taking(5*time.Second))
		quiet := burst(t, th, "quiet", keptRequests, taking(5*time.Second))
		time.Sleep(maxWait)
		synctest.Wait()

		err := th.do(t.Context(), "noisy", func(context.Context) error { return errors.New("it was judged") })
		if !errors.Is(err, errThrottled) {
			t.Errorf("a request in the overloaded namespace got %v", err)
		}
		if n, q := noisy(), quiet(); n != 200-keptRequests || q != 0 {
			t.Errorf("%d noisy requests and %d quiet ones were throttled", n, q)
		}
		if n := burst(t, th, "noisy", 200, taking(time.Millisecond))(); n != 0 || len(th.namespaces) != 0 {
			t.Errorf("after the overload, %d requests were throttled, and %d namespaces are remembered", n, len(th.namespaces))
		}
	})
}

func TestALateVerdictStands(t *testing.T) {
	for _, verdict := range []error{nil, apierrors.NewBadRequest("no")} {
		synctest.Test(t, func(t *testing.T) {
			late := func(context.Context) error {
				time.Sleep(2 * maxWait)
				return verdict
			}
			if n := burst(t, &throttle{}, "noisy", 20, late)(); n != 0 {
				t.Errorf("%d verdicts of %v were replaced", n, verdict)
			}
		})
	}
}
