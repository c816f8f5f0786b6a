package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

var errFenced = errors.New("the leader's Lease may have run out, so this replica writes nothing")

// fence stops a process's writes once a Lease that it holds may have expired.
// The election notices too late: a frozen process wakes its workers and its elector at the same moment.
type fence struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// deadlines maps a Lease's name to the time at which writes must stop.
	deadlines map[string]time.Time
	closed    bool

	// failures counts the requests that did not reach the API server, which may have been restored meanwhile.
	failures atomic.Int64
	// confirming guards the fields below. confirmed is the value that failures had when confirm last succeeded.
	confirming sync.Mutex
	confirmed  int64
	confirm    func(context.Context) error
}

func (f *fence) extend(lease string, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadlines[lease] = deadline
}

// remove forgets a Lease whose work has ended.
func (f *fence) remove(lease string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.deadlines, lease)
}

func (f *fence) check(ctx context.Context) error {
	if err := f.confirmAfterFailure(ctx); err != nil {
		return err
	}
	return f.checkDeadlines()
}

func (f *fence) confirmAfterFailure(ctx context.Context) error {
	f.confirming.Lock()
	defer f.confirming.Unlock()
	failures := f.failures.Load()
	if f.confirm == nil || failures == f.confirmed {
		return nil
	}
	if err := f.confirm(ctx); err != nil {
		// The error is not wrapped. Otherwise the caller would mistake it for the response to its own request.
		return fmt.Errorf("nothing is written until the caches are confirmed: %s", err.Error())
	}
	f.confirmed = failures
	return nil
}

func (f *fence) checkDeadlines() error {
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
func (h *Host) CheckLease(ctx context.Context) error { return h.fence.check(ctx) }

// CheckDeadline is the part of CheckLease that makes no request, for the last moment before bytes are sent.
func (h *Host) CheckDeadline() error { return h.fence.checkDeadlines() }

// ConfirmAfterOutage registers confirm, which is called before the first write that follows a failed request.
// confirm must return nil if the caches still match the cluster. It may use only the Unfenced client.
func (h *Host) ConfirmAfterOutage(confirm func(context.Context) error) {
	h.fence.confirming.Lock()
	defer h.fence.confirming.Unlock()
	h.fence.confirm = confirm
}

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
	if err := t.fence.check(r.Context()); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must close the body, also on an error.
		}
		return nil, err
	}
	return t.next.RoundTrip(r)
}

// failureCounter tells the fence of each request that the API server did not get.
type failureCounter struct {
	fence *fence
	next  http.RoundTripper
}

func (t failureCounter) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t failureCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	unreachable := err != nil && r.Context().Err() == nil
	// A load balancer answers 502, 503 or 504 when the server is down.
	unavailable := err == nil && response.StatusCode >= http.StatusBadGateway
	if unreachable || unavailable {
		t.fence.failures.Add(1)
	}
	return response, err
}

// fencingLock extends the fence each time that it writes the Lease.
type fencingLock struct {
	resourcelock.Interface
	fence    *fence
	campaign campaign
}

func (l fencingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.campaign.Election.requestTimeout())
	defer cancel()
	return l.Interface.Get(ctx)
}

func (l fencingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l fencingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

// write counts the new deadline from before the request, since the other replicas may start their wait as soon as the Lease is stored.
func (l fencingLock) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, l.campaign.Election.requestTimeout())
	defer cancel()
	if l.campaign.fenced {
		if err := l.fence.checkDeadlines(); err != nil {
			return err
		}
	}
	sent := l.fence.clock.Now()
	err := send(ctx, record)
	if err == nil {
		l.fence.extend(l.campaign.name, sent.Add(l.campaign.Election.writeWindow()))
	}
	return err
}
