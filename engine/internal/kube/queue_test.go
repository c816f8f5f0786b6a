package kube

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"
)

// clusterless is enough for a Queue. Under synctest its clock is a fake one.
func clusterless() *Host {
	return &Host{
		Config: Config{Log: slog.New(slog.DiscardHandler), Clock: clock.RealClock{}},
		queues: newQueueMetrics(prometheus.NewRegistry()),
	}
}

// drained returns the order in which a queue hands out what fill adds.
func drained(fill func(*Queue[int])) (order []int) {
	q := NewQueue[int](clusterless(), QueueOptions{Name: "test"}, nil)
	defer q.keys.ShutDown()
	for fill(q); q.keys.Len() > 0; {
		order = append(order, takeAndFinish(q))
	}
	return order
}

func takeAndFinish(q *Queue[int]) (key int) {
	t := q.take(context.Background())
	q.finish(t)
	return t.key
}

func TestFreshKeysGoBeforeThoseAddedBehind(t *testing.T) {
	got := drained(func(q *Queue[int]) {
		q.AddBehind(1)
		q.AddBehind(2)
		q.AddBehind(3)
		q.Add(4)
		q.Add(2)       // moves up
		q.AddBehind(4) // does not move down
	})
	if diff := cmp.Diff([]int{4, 2, 1, 3}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAKeyAddedBehindIsNotStarved(t *testing.T) {
	got := drained(func(q *Queue[int]) {
		q.AddBehind(-1)
		for key := range 100 {
			q.Add(key)
		}
	})
	if at := slices.Index(got, -1); at != lowPriorityTurn-1 {
		t.Errorf("it came out at %d", at)
	}
}

func TestLanesNeitherLoseNorRepeatAKey(t *testing.T) {
	for seed := range uint64(50) {
		random, waiting := rand.New(rand.NewPCG(seed, 0)), map[int]bool{}
		rest := drained(func(q *Queue[int]) {
			q.ShareBy(func(key int) string { return strconv.Itoa(key % 3) })
			for range 500 {
				switch key := random.IntN(20); {
				case random.IntN(3) == 0 && len(waiting) > 0:
					if key = takeAndFinish(q); !waiting[key] {
						t.Fatalf("seed %d: got %d, which was not waiting", seed, key)
					}
					delete(waiting, key)
				case random.IntN(2) == 0:
					q.Add(key)
					waiting[key] = true
				default:
					q.AddBehind(key)
					waiting[key] = true
				}
			}
		})
		if len(rest) != len(waiting) || slices.ContainsFunc(rest, func(key int) bool { return !waiting[key] }) {
			t.Fatalf("seed %d: %v came out, and %v were waiting", seed, rest, waiting)
		}
	}
}

func TestFailuresBackOffUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start, failure := time.Now(), errors.New("no")
		outcomes := []error{failure, failure, failure, failure, nil, failure, nil}
		var calls []float64
		q := NewQueue(clusterless(), QueueOptions{
			Name:       "test",
			RetryStart: time.Second,
			RetryMax:   5 * time.Second,
		}, func(context.Context, string) (result Result, err error) {
			if calls = append(calls, time.Since(start).Seconds()); len(calls) == 5 {
				result.After = time.Minute
			}
			return result, outcomes[len(calls)-1]
		})
		q.Add("key")
		q.Run(ctx)
		if diff := cmp.Diff([]float64{0, 1, 3, 7, 12, 72, 73}, calls); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWorkInFlightGetsAGraceUnlessTheLeaseIsLost(t *testing.T) {
	for cause, want := range map[error]time.Duration{context.Canceled: shutdownGrace, errLostLease: 0} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancelCause(t.Context())
			start, calls := time.Now(), 0
			q := NewQueue(clusterless(), QueueOptions{Name: "test"}, func(work context.Context, _ int) (Result, error) {
				calls++
				stop(cause)
				<-work.Done()
				return Result{}, work.Err()
			})
			q.Add(1)
			q.Add(2)
			q.Run(ctx)
			if got := time.Since(start); got != want || calls != 1 {
				t.Errorf("%v: %d calls ended after %s; want one, after %s", cause, calls, got, want)
			}
		})
	}
}
