package kube

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"
)

// These tests run under synctest, so their clock is a fake one.

func addKeys(add func(cache.ObjectName), namespace string, count int) {
	for i := range count {
		add(cache.NewObjectName(namespace, fmt.Sprint(i)))
	}
}

func TestNamespacesTakeTurnsWithinAPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []string
		q := NewQueue(clusterless(), QueueOptions{Name: "test"}, func(_ context.Context, key cache.ObjectName) (Result, error) {
			order = append(order, key.Namespace+key.Name)
			return Result{}, nil
		})
		addKeys(q.AddBehind, "x", 2)
		addKeys(q.AddBehind, "y", 2)
		addKeys(q.Add, "a", 4)
		addKeys(q.Add, "b", 2)
		if !q.HasWaiting("x") || !q.HasWaiting("a") || q.HasWaiting("other") {
			t.Error("HasWaiting does not go by the namespace")
		}
		go q.Run(t.Context())
		synctest.Wait()
		if got := strings.Join(order, " "); got != "a0 b0 a1 b1 a2 a3 x0 y0 x1 y1" {
			t.Errorf("the order was %s", got)
		}
	})
}

func TestANamespaceWithEveryWorkerHoldsNoOtherUp(t *testing.T) {
	for workers, wantQuiet := range map[int]int64{1: 0, 3: 20} {
		synctest.Test(t, func(t *testing.T) {
			var noisy, quiet atomic.Int64
			reconcile := func(_ context.Context, key cache.ObjectName) (Result, error) {
				if key.Namespace == "noisy" {
					noisy.Add(1)
					<-t.Context().Done()
				} else {
					quiet.Add(1)
				}
				return Result{}, nil
			}
			q := NewQueue(clusterless(), QueueOptions{Name: "test", Workers: workers}, reconcile)
			addKeys(q.Add, "noisy", 100)
			go q.Run(t.Context())
			synctest.Wait()

			addKeys(q.Add, "quiet", 10)
			addKeys(q.AddBehind, "resynced", 10)
			synctest.Wait()
			if noisy.Load() != int64(workers) || quiet.Load() != wantQuiet {
				t.Errorf("%d workers began %d noisy keys and %d quiet ones", workers, noisy.Load(), quiet.Load())
			}
		})
	}
}

// If they only took turns, each quick key would wait for a slow one.
func TestSlowKeysDoNotSetThePaceOfAnotherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quick atomic.Int64
		q := NewQueue(clusterless(), QueueOptions{Name: "test", Workers: 4}, func(_ context.Context, key cache.ObjectName) (Result, error) {
			if key.Namespace == "slow" {
				<-t.Context().Done()
			} else {
				time.Sleep(time.Millisecond)
				quick.Add(1)
			}
			return Result{}, nil
		})
		addKeys(q.Add, "slow", 100)
		addKeys(q.Add, "quick", 100)
		go q.Run(t.Context())
		time.Sleep(time.Second)
		if quick.Load() != 100 {
			t.Errorf("%d of 100 quick keys are done", quick.Load())
		}
	})
}

func TestLongWorkYieldsItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, steps, step = 5, 100, 30 * time.Millisecond
		var atWork, finished atomic.Int64
		quietRan := make(chan time.Time, 1)
		q := NewQueue(clusterless(), QueueOptions{Name: "test", Workers: workers}, func(ctx context.Context, key string) (Result, error) {
			if key == "quiet" {
				quietRan <- time.Now()
				return Result{}, nil
			}
			for range steps {
				Yield(ctx)
				if atWork.Add(1) > workers {
					t.Error("more keys are at work than there are workers")
				}
				time.Sleep(step)
				atWork.Add(-1)
			}
			finished.Add(1)
			return Result{}, nil
		})
		for i := range workers + 2 {
			q.Add(fmt.Sprint(i))
		}
		go q.Run(t.Context())

		time.Sleep(time.Second)
		added := time.Now()
		q.Add("quiet")
		if waited := (<-quietRan).Sub(added); waited > timeSlice+step {
			t.Errorf("the quiet key waited for %s", waited)
		}
		time.Sleep(2 * steps * step)
		if finished.Load() != workers+2 {
			t.Errorf("%d long keys finished", finished.Load())
		}
	})
}

func TestWorkThatHasYieldedFinishesWhenTheQueueStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		var finished atomic.Int64
		q := NewQueue(clusterless(), QueueOptions{Name: "test"}, func(work context.Context, key string) (Result, error) {
			if key == "long" {
				time.Sleep(timeSlice)
				Yield(work)
			} else {
				stop()
			}
			finished.Add(1)
			return Result{}, nil
		})
		q.Add("long")
		q.Add("stop")
		q.Run(ctx)
		if finished.Load() != 2 {
			t.Errorf("%d of 2 keys finished", finished.Load())
		}
	})
}
