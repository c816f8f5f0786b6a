package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

// shutdownGrace is how long work in flight may go on after a signal. It is
// well inside a pod's default 30 s, and longer than most backend calls.
const shutdownGrace = 5 * time.Second

// Result is what a reconcile asks for. It also applies when the reconcile returns an error,
// so that the back-off after one failure does not make the key miss an unrelated deadline.
type Result struct {
	// After, if positive, is when to look at the key again.
	After time.Duration
}

// Earlier returns the sooner of two times. The zero time means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// At returns a Result that reconciles the key again at next, which may be in the past. The zero time means never.
func (h *Host) At(next time.Time) Result {
	if next.IsZero() {
		return Result{}
	}
	return Result{After: max(next.Sub(h.Clock.Now()), time.Millisecond)}
}

// QueueOptions describe a Queue. Only Name is required.
type QueueOptions struct {
	// Name labels the queue's metrics and log lines.
	Name string
	// Workers defaults to one.
	Workers int
	// A key that keeps failing waits RetryStart (5 ms), doubling up to RetryMax (5 min).
	RetryStart, RetryMax time.Duration
}

// Queue calls a reconcile function for each key added, never twice at once for
// one key, and again with back-off while it fails.
type Queue[K comparable] struct {
	host          *Host
	options       QueueOptions
	reconcile     func(context.Context, K) (Result, error)
	priorityQueue *priorityQueue[K]
	keys          workqueue.TypedRateLimitingInterface[K]
}

// NewQueue returns a Queue that collects keys until Run is called.
func NewQueue[K comparable](host *Host, options QueueOptions, reconcile func(context.Context, K) (Result, error)) *Queue[K] {
	priorityQueue := newPriorityQueue[K]()
	plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{
		Name:            options.Name,
		MetricsProvider: host.queues,
		Clock:           host.Clock,
		Queue:           priorityQueue,
	})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{
		Name:            options.Name,
		MetricsProvider: host.queues,
		Clock:           host.Clock,
		Queue:           plain,
	})
	retryStart := cmp.Or(options.RetryStart, 5*time.Millisecond)
	retryMax := cmp.Or(options.RetryMax, 5*time.Minute)
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](retryStart, retryMax)
	keys := workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying})
	return &Queue[K]{
		host:          host,
		options:       options,
		reconcile:     reconcile,
		priorityQueue: priorityQueue,
		keys:          keys,
	}
}

// Add queues a key whose object has just changed.
func (q *Queue[K]) Add(key K) {
	q.priorityQueue.mark(key, highPriority)
	q.keys.Add(key)
}

// Len is how many keys wait for a worker.
func (q *Queue[K]) Len() int { return q.keys.Len() }

// AddAfter queues a key once the delay has passed.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) { q.keys.AddAfter(key, delay) }

// AddBehind queues a key with low priority, so that a reload or a resync of
// thousands of objects does not delay what users are waiting for.
func (q *Queue[K]) AddBehind(key K) {
	q.priorityQueue.mark(key, lowPriority)
	q.keys.Add(key)
}

// Run works until ctx ends, and then lets the calls in flight finish. They are
// cancelled at once if leadership was lost, and otherwise after shutdownGrace.
func (q *Queue[K]) Run(ctx context.Context) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var workers sync.WaitGroup
	for range max(q.options.Workers, 1) {
		workers.Go(func() {
			for q.next(ctx, work) {
			}
		})
	}
	<-ctx.Done()
	q.keys.ShutDown()
	if errors.Is(context.Cause(ctx), errLostLease) {
		cancel()
	}
	idle := make(chan struct{})
	go func() {
		workers.Wait()
		close(idle)
	}()
	grace := q.host.Clock.NewTimer(shutdownGrace)
	defer grace.Stop()
	select {
	case <-idle:
	case <-grace.C():
		cancel()
		<-idle
	}
}

func (q *Queue[K]) next(running, work context.Context) bool {
	key, closed := q.keys.Get()
	if closed {
		return false
	}
	defer q.keys.Done(key)
	if running.Err() != nil {
		return false
	}
	result, err := q.reconcile(work, key)
	if result.After > 0 {
		q.keys.AddAfter(key, result.After)
	}
	switch {
	case err == nil:
		q.keys.Forget(key)
	case running.Err() != nil:
	case apierrors.IsConflict(err):
		// A conflict only means that the cache was stale, so it is not worth a warning.
		q.host.Log.Debug("will retry", "queue", q.options.Name, "key", key, "error", err)
		q.keys.AddRateLimited(key)
	default:
		q.host.Log.Warn("will retry", "queue", q.options.Name, "key", key, "failures", q.keys.NumRequeues(key)+1, "error", err)
		q.keys.AddRateLimited(key)
	}
	return true
}

// Trigger runs a function on its own goroutine. Requests that arrive before a run starts share that run.
type Trigger struct{ queue *Queue[struct{}] }

// NewTrigger returns a Trigger that waits until Run is called. Its name labels a queue's metrics.
func (h *Host) NewTrigger(name string, do func()) Trigger {
	return Trigger{NewQueue(h, QueueOptions{Name: name}, func(context.Context, struct{}) (Result, error) {
		do()
		return Result{}, nil
	})}
}

// Ask requests a run. If one is in progress, another follows it.
func (c Trigger) Ask() { c.queue.Add(struct{}{}) }

// AskAfter is Ask once the delay has passed.
func (c Trigger) AskAfter(delay time.Duration) { c.queue.AddAfter(struct{}{}, delay) }

// Run works until ctx ends.
func (c Trigger) Run(ctx context.Context) { c.queue.Run(ctx) }

// Together runs each function on its own goroutine, and waits for all of them.
func Together(ctx context.Context, runs ...func(context.Context)) {
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

// Every calls f each period until ctx ends.
func (h *Host) Every(ctx context.Context, period time.Duration, f func()) {
	ticker := h.Clock.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
			f()
		}
	}
}
