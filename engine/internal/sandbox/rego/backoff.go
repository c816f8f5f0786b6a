package rego

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

const (
	// isolationPeriod is how long a tenant's calls keep to the isolated worker after one of them killed a worker.
	isolationPeriod = time.Minute
	// Once calls for killingTenants have killed a worker with no answer in between, every tenant's calls are isolated.
	// They are not paused, so that one tenant's objects cannot turn a module off for the others.
	killingTenants = 3
	// A tenant's calls are paused once killsBeforePause in a row have each killed a worker.
	killsBeforePause = 3
	// The pause doubles with each further kill.
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// backoff holds back a program whose calls kill workers, since each kill costs a new process.
type backoff struct {
	mu       sync.Mutex
	byTenant map[string]killRecord
	// sinceAnswer has the tenants with a kill since the program last answered, up to killingTenants.
	sinceAnswer sets.Set[string]
}

type killRecord struct {
	inARow        int
	cause         error
	isolatedUntil time.Time
	pausedUntil   time.Time
}

func (r killRecord) add(cause error, now time.Time) killRecord {
	r.inARow++
	r.cause = cause
	r.isolatedUntil = now.Add(isolationPeriod)
	if beyond := r.inARow - killsBeforePause; beyond >= 0 {
		const mostDoublings = 10
		r.pausedUntil = now.Add(min(firstPause<<min(beyond, mostDoublings), longestPause))
	}
	return r
}

// check reports whether a tenant's call must use the isolated worker. It returns an error if the call must not be made.
func (b *backoff) check(tenant string, now time.Time) (isolated bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.byTenant[tenant]
	if now.Before(r.pausedUntil) {
		return true, fmt.Errorf("it is paused, since its calls keep failing: %w", r.cause)
	}
	return now.Before(r.isolatedUntil) || len(b.sinceAnswer) == killingTenants, nil
}

// record takes the result of a call.
func (b *backoff) record(tenant string, err error, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err == nil:
		b.sinceAnswer = nil
		if r, found := b.byTenant[tenant]; found {
			b.byTenant[tenant] = killRecord{isolatedUntil: r.isolatedUntil}
		}
	case errors.Is(err, guest.ErrKilled):
		if b.byTenant == nil {
			b.byTenant = map[string]killRecord{}
		}
		maps.DeleteFunc(b.byTenant, func(_ string, r killRecord) bool { return now.After(r.isolatedUntil) })
		b.byTenant[tenant] = b.byTenant[tenant].add(err, now)
		if len(b.sinceAnswer) < killingTenants {
			b.sinceAnswer = b.sinceAnswer.Clone().Insert(tenant)
		}
	}
}
