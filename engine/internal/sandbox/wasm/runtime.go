// Package wasm runs modules that speak ABI 1 (docs/abi.md) on wazero, with
// bounds on their time and memory.
package wasm

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// guestMemory is the most that one instance may grow to.
	guestMemory = 64 << 20
	// maxInstances bounds what one runaway module can take from the others.
	maxInstances = 4
	// minStartBudget is for starting and configuring an instance, which runs a
	// language runtime's whole initialisation.
	minStartBudget = 2 * time.Second
)

// Config sets a Runtime's limits.
type Config struct {
	// Timeout is the budget of one decision.
	Timeout time.Duration
	// MemoryLimit caps the memory of all instances together, in bytes. It also caps the size of all compiled modules.
	// The two are counted apart, so that a large module cannot leave the others without an instance.
	MemoryLimit int64
	// CacheDir keeps compiled code across restarts. Empty means no cache.
	CacheDir string
}

// Runtime compiles and runs any number of modules.
type Runtime struct {
	config Config
	cache  diskCache
	used   atomic.Int64

	mu      sync.Mutex
	pools   map[*pool]struct{}
	natives map[digest]*native
}

// NewRuntime returns a Runtime. It holds nothing once all of its code is closed.
func NewRuntime(config Config) (*Runtime, error) {
	r := &Runtime{config: config, pools: map[*pool]struct{}{}, natives: map[digest]*native{}}
	if config.CacheDir == "" {
		return r, nil
	}
	var err error
	if r.cache.dir, err = filepath.Abs(config.CacheDir); err != nil {
		return nil, fmt.Errorf("find the Wasm cache: %w", err)
	}
	return r, nil
}

// MemoryInUse is the size of all instances' memories, in bytes.
func (r *Runtime) MemoryInUse() int64 { return r.used.Load() }

func (r *Runtime) startBudget() time.Duration { return max(minStartBudget, r.config.Timeout) }

// PoolSize is how many calls to one module may run at once.
func PoolSize() int { return min(max(runtime.GOMAXPROCS(0), 2), maxInstances) }

// reserve claims memory for an instance, closing idle ones if that makes room.
func (r *Runtime) reserve(bytes int64) bool {
	for {
		if r.used.Add(bytes) <= r.config.MemoryLimit {
			return true
		}
		r.used.Add(-bytes)
		if !r.closeIdleInstance() {
			return false
		}
	}
}

func (r *Runtime) closeIdleInstance() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.pools {
		if idle := p.takeIdle(); idle != nil {
			idle.close()
			return true
		}
	}
	return false
}
