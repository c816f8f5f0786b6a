package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Batcher lets concurrent callers share one write. A caller that is alone never waits.
type Batcher[T any] struct {
	Clock clock.Clock
	// Linger is how long a busy Batcher waits between writes, to collect more items.
	Linger time.Duration
	// Write gets at least one item, and returns one error for each item.
	Write func(context.Context, []T) []error

	mu      sync.Mutex
	waiting []T
	results []chan error
	running bool
}

// Do returns when the item has been written. Write gets the context of the
// caller that found the Batcher idle.
func (b *Batcher[T]) Do(ctx context.Context, item T) error {
	result := make(chan error, 1)
	b.mu.Lock()
	b.waiting = append(b.waiting, item)
	b.results = append(b.results, result)
	if !b.running {
		b.running = true
		go b.run(ctx)
	}
	b.mu.Unlock()
	return <-result
}

func (b *Batcher[T]) run(ctx context.Context) {
	for more := true; more; {
		b.mu.Lock()
		items, results := b.waiting, b.results
		b.waiting, b.results = nil, nil
		b.mu.Unlock()

		var errs []error
		if len(items) > 0 {
			errs = b.Write(ctx, items)
		}

		b.mu.Lock()
		more = len(items) > 1 || len(b.waiting) > 0
		b.running = more
		b.mu.Unlock()
		for i, result := range results {
			result <- errs[i]
		}
		if more {
			b.Clock.Sleep(b.Linger)
		}
	}
}
