package kube

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
)

func TestCallersShareWritesAndEachGetsItsOwnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency = 10 * time.Millisecond
		writes := 0
		b := &Batcher[int]{Clock: clock.RealClock{}, Linger: 10 * latency, Write: func(_ context.Context, items []int) (errs []error) {
			for _, item := range items {
				errs = append(errs, fmt.Errorf("%d", item))
			}
			writes += min(len(items), 1)
			<-time.After(latency)
			return errs
		}}
		do := func(item int) {
			if err := b.Do(t.Context(), item); err.Error() != fmt.Sprint(item) {
				t.Errorf("item %d got the error of %v", item, err)
			}
		}
		start := time.Now()
		do(1)
		do(2)
		if took := time.Since(start); took != 2*latency {
			t.Errorf("a lone caller took %s over two writes", took)
		}
		var callers sync.WaitGroup
		for item := range 200 {
			callers.Go(func() {
				<-time.After(time.Duration(item) * time.Millisecond)
				do(item)
			})
		}
		callers.Wait()
		if <-time.After(time.Second); writes > 2+3 {
			t.Errorf("%d writes", writes)
		}
	})
}
