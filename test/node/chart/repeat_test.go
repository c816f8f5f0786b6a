//go:build node

package chart

import (
	"context"
	"sync"
	"time"
)

// repeat calls step once in each period, until stop is called or the test ends. Both wait for the last call.
// An error from step fails the test, and the first few are printed.
func (w world) repeat(period time.Duration, step func(context.Context) error) (stop func()) {
	const printed = 5
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for failures := 0; ; {
			// A call is never cancelled, so that stopping causes no error.
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			err := step(ctx)
			cancel()
			if err != nil && failures < printed {
				failures++
				w.t.Errorf("at %s: %v", time.Now().UTC().Format("15:04:05.000"), err)
			}
			select {
			case <-stopping:
				return
			case <-ticker.C:
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	w.t.Cleanup(stop)
	return stop
}
