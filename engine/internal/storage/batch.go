package storage

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// linger is how long a busy batcher waits for more to write at once.
const linger = 100 * time.Millisecond

// batcher lets concurrent callers share one write. A caller that is alone never waits.
type batcher[T any] struct {
	clock clock.Clock
	// write gives each item's error.
	write func(context.Context, []T) []error

	mu      sync.Mutex
	waiting []T
	results []chan error
	running bool
}

// do returns when the item has been written. All callers' contexts end together.
func (b *batcher[T]) do(ctx context.Context, item T) error {
	result := make(chan error, 1)
	b.mu.Lock()
	b.waiting, b.results = append(b.waiting, item), append(b.results, result)
	if !b.running {
		b.running = true
		go b.run(ctx)
	}
	b.mu.Unlock()
	return <-result
}

func (b *batcher[T]) run(ctx context.Context) {
	for more := true; more; {
		b.mu.Lock()
		items, results := b.waiting, b.results
		b.waiting, b.results = nil, nil
		b.mu.Unlock()

		errs := b.write(ctx, items)

		b.mu.Lock()
		more = len(items) > 1 || len(b.waiting) > 0
		b.running = more
		b.mu.Unlock()
		for i, result := range results {
			result <- errs[i]
		}
		if more {
			b.clock.Sleep(linger)
		}
	}
}
