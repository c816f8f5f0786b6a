package admission

import (
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// The API server keeps its connections to a pod after the pod has left the Service. If the engine closed one while
// the API server was writing a request on it, that request would fail, since a POST is not sent again.
// So a replica that stops first asks its callers to close their connections, and waits for those in use.
const (
	// drainQuiet is how long there must have been no request. A connection that is idle for longer is unlikely to be used just now.
	drainQuiet = 500 * time.Millisecond
	drainMax   = 3 * time.Second
	drainPoll  = 50 * time.Millisecond
)

// drainer wraps the webhooks' handler.
type drainer struct {
	next     http.Handler
	clock    clock.Clock
	draining atomic.Bool
	// lastRequest is nil until there has been one.
	lastRequest atomic.Pointer[time.Time]
}

func (d *drainer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if d.draining.Load() {
		w.Header().Set("Connection", "close")
	}
	d.lastRequest.Store(new(d.clock.Now()))
	d.next.ServeHTTP(w, r)
	d.lastRequest.Store(new(d.clock.Now()))
}

// drain returns once the callers have moved to other replicas, or after drainMax.
func (d *drainer) drain() {
	d.draining.Store(true)
	for start := d.clock.Now(); d.clock.Since(start) < drainMax; d.clock.Sleep(drainPoll) {
		if last := d.lastRequest.Load(); last == nil || d.clock.Since(*last) >= drainQuiet {
			return
		}
	}
}
