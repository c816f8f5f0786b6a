// Package rego runs Rego modules in worker processes, which have a memory limit and can be killed.
//
// A new text is first compiled in a worker that decides nothing. Its programs then share the workers of a group,
// one call at a time. Calls that are likely to kill a worker go to one further worker, which is isolated.
package rego

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/sandbox/rego/evaluator"
	"github.com/trimtab/trimtab/engine/internal/sandbox/worker"
)

const (
	// CallsAtOnce is how many calls of one module should run at the same time.
	CallsAtOnce = 2
	// groupWorkers leaves a worker for the other modules while one is slow.
	groupWorkers = CallsAtOnce + 1
	// checkWorkers lets one text load while another takes its whole CPU time.
	checkWorkers = 2

	// callMemory is the least that a call has to itself.
	callMemory = 96 << 20
	// groupMemory is for the compiled programs of a group. A program that needs more is a group by itself.
	groupMemory = 32 << 20
	// A program is given baseMemory, and memoryPerByte for each byte of its files and settings.
	// OPA keeps about 50 KiB, and 70 bytes for each byte.
	baseMemory    = 64 << 10
	memoryPerByte = 128
)

// Contract is what a module is checked against.
type Contract = evaluator.Contract

// Runtime runs any number of modules. It starts no worker until it has one.
type Runtime struct {
	timeout time.Duration
	checks  *pool
	lastID  atomic.Uint64
	// running ends with Close, and so do the calls that are in a worker then.
	running context.Context
	stop    context.CancelFunc

	mu     sync.Mutex
	groups []*group
	// open has the programs that are not closed.
	open sets.Set[id]
}

// group is programs that fit in one worker's memory together, and their workers.
type group struct {
	workers *pool
	// isolated has one worker, however many programs run away. So they share its memory and its core.
	isolated *pool
	// capacity and used are in bytes, for compiled programs.
	capacity, used int64
}

// retryIn returns the pool for a second try after a call in first gave err, or nil if there is to be none.
// A worker may die for another reason than its call: it was killed from outside, or other programs had filled its memory.
func (g *group) retryIn(first *pool, err error) *pool {
	switch {
	case errors.Is(err, worker.ErrDied):
		return first
	case errors.Is(err, worker.ErrOutOfMemory) && first != g.isolated:
		return g.isolated
	}
	return nil
}

// NewRuntime returns a Runtime in which a decision may take timeout. The caller closes it after all of its programs.
func NewRuntime(timeout time.Duration) *Runtime {
	r := &Runtime{timeout: timeout, checks: newPool(callMemory+groupMemory, checkWorkers, keepNone), open: sets.New[id]()}
	r.running, r.stop = context.WithCancel(context.Background())
	return r
}

// These are the values of newPool's keep argument.
const (
	keepNone = 0
	keepOne  = 1
)

// Close stops the workers that are left, and ends any call that still runs. It may be called more than once.
func (r *Runtime) Close() {
	r.stop()
	r.checks.close()
}

func (r *Runtime) newID() id { return id(r.lastID.Add(1)) }

// memoryFor returns the memory that is set aside for a program whose text has size bytes.
func memoryFor(size int) int64 { return baseMemory + memoryPerByte*int64(size) }

// join puts a program in the first group with room for it.
func (r *Runtime) join(program id, memory int64) *group {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open.Insert(program)
	i := slices.IndexFunc(r.groups, func(g *group) bool { return g.used+memory <= g.capacity })
	if i < 0 {
		capacity := max(memory, groupMemory)
		i = len(r.groups)
		r.groups = append(r.groups, &group{
			workers:  newPool(callMemory+capacity, groupWorkers, keepOne),
			isolated: newPool(callMemory+capacity, 1, keepNone),
			capacity: capacity,
		})
	}
	r.groups[i].used += memory
	return r.groups[i]
}

// leave undoes join. The workers of a group end with its last program.
func (r *Runtime) leave(g *group, program id, memory int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open.Delete(program)
	g.used -= memory
	if g.used == 0 {
		g.workers.close()
		g.isolated.close()
		r.groups = slices.DeleteFunc(r.groups, func(other *group) bool { return other == g })
	}
}

// closedAmong returns those of the programs that have been closed.
func (r *Runtime) closedAmong(programs sets.Set[id]) []id {
	r.mu.Lock()
	defer r.mu.Unlock()
	return programs.Difference(r.open).UnsortedList()
}
