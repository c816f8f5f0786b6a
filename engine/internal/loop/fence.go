package loop

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

var errFenced = errors.New("the leader's Lease may have run out, so this replica writes nothing")

// fence stops a process's writes once a Lease that it holds may have run out.
// The election notices too late: a frozen process wakes its workers and its elector at the same moment.
type fence struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// deadlines are by the Lease's name.
	deadlines map[string]time.Time
	closed    bool
}

func (f *fence) extend(lease string, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadlines[lease] = deadline
}

// remove is for a Lease whose work has ended.
func (f *fence) remove(lease string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.deadlines, lease)
}

func (f *fence) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errFenced
	}
	now := f.clock.Now()
	for _, deadline := range f.deadlines {
		// The wall clock counts too, since the monotonic one stands still while a machine is suspended.
		if !now.Before(deadline) || !now.Round(0).Before(deadline.Round(0)) {
			return errFenced
		}
	}
	return nil
}

// CheckLease returns an error once this replica may no longer be the leader.
// Writes to the API server are checked already. Call it before a write to anything else.
func (h *Host) CheckLease() error { return h.fence.check() }

// StopWrites refuses all further writes. It is for a Host whose caches are known to be wrong.
func (h *Host) StopWrites() {
	h.fence.mu.Lock()
	defer h.fence.mu.Unlock()
	h.fence.closed = true
}

// fencedTransport comes after the client's rate limit, so a write that waited there is checked too.
type fencedTransport struct {
	fence *fence
	next  http.RoundTripper
}

func (t fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t fencedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return t.next.RoundTrip(r)
	}
	if err := t.fence.check(); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must, also on an error.
		}
		return nil, err
	}
	return t.next.RoundTrip(r)
}

// fencingLock extends the fence each time that it writes the Lease.
type fencingLock struct {
	resourcelock.Interface
	fence    *fence
	lease    string
	election Election
}

func (l fencingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.election.requestTimeout())
	defer cancel()
	return l.Interface.Get(ctx)
}

func (l fencingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l fencingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

// write counts from before the request, since the other replicas may start their wait as soon as it is stored.
func (l fencingLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.election.requestTimeout())
	defer cancel()
	sent := l.fence.clock.Now()
	err := send(ctx, record)
	if err == nil {
		l.fence.extend(l.lease, sent.Add(l.election.writeWindow()))
	}
	return err
}
