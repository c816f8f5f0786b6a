package decision

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

const (
	// A module is backed off for a namespace once killsPerNamespace calls in a row about it have each killed a worker.
	// It is backed off for all once calls about killingNamespaces have killed one, with no answer in between.
	// So one tenant's objects cannot turn a module off for the others.
	killsPerNamespace = 3
	killingNamespaces = 3
	// The pause doubles with each further kill.
	firstPause   = time.Second
	longestPause = 30 * time.Second
	// maxKillRecords bounds the memory for namespaces that never ask again.
	maxKillRecords = 1024
)

// backoff pauses a module whose calls keep killing workers, since each kill costs a new process.
type backoff struct {
	mu sync.Mutex
	// byNamespace counts each namespace's kills since the module last answered about it.
	byNamespace map[string]killRecord
	// sinceAnswer has the namespaces with a kill since the module last answered at all.
	sinceAnswer sets.Set[string]
	all         killRecord
}

type killRecord struct {
	kills       int
	pausedUntil time.Time
	cause       error
}

// add counts a kill. From the threshold on, each starts a pause.
func (r killRecord) add(cause error, threshold int, now time.Time) killRecord {
	r.kills++
	r.cause = cause
	if beyond := r.kills - threshold; beyond >= 0 {
		const mostDoublings = 10
		r.pausedUntil = now.Add(min(firstPause<<min(beyond, mostDoublings), longestPause))
	}
	return r
}

// check returns an error if the module should not be called about a namespace now.
func (b *backoff) check(namespace string, now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range []killRecord{b.byNamespace[namespace], b.all} {
		if now.Before(r.pausedUntil) {
			return fmt.Errorf("it is paused, since its calls keep failing: %w", r.cause)
		}
	}
	return nil
}

// record takes the result of a call.
func (b *backoff) record(namespace string, err error, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case err == nil:
		delete(b.byNamespace, namespace)
		b.sinceAnswer = nil
		b.all = killRecord{}
	case errors.Is(err, guest.ErrKilled):
		if b.byNamespace == nil || len(b.byNamespace) >= maxKillRecords {
			b.byNamespace = map[string]killRecord{}
		}
		b.byNamespace[namespace] = b.byNamespace[namespace].add(err, killsPerNamespace, now)
		if len(b.sinceAnswer) < killingNamespaces {
			b.sinceAnswer = b.sinceAnswer.Clone().Insert(namespace)
		}
		if len(b.sinceAnswer) == killingNamespaces {
			b.all = b.all.add(err, 1, now)
		}
	}
}
