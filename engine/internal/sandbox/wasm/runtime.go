// Package wasm runs modules that speak ABI 1 (docs/abi.md) on wazero, with
// bounds on their time and memory.
package wasm

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/fuel"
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
	// MemoryLimit caps the memory of all instances together, in bytes.
	MemoryLimit int64
	// CacheDir keeps compiled code across restarts. Empty means no cache.
	CacheDir string
}

// Runtime compiles and runs any number of modules.
type Runtime struct {
	config Config
	wazero wazero.Runtime
	cache  wazero.CompilationCache
	used   atomic.Int64

	mu    sync.Mutex
	pools map[*pool]struct{}
}

// NewRuntime returns a Runtime, which the caller closes after all of its code.
func NewRuntime(ctx context.Context, config Config) (*Runtime, error) {
	r := &Runtime{config: config, pools: map[*pool]struct{}{}}
	settings := wazero.NewRuntimeConfig()
	if config.CacheDir != "" {
		var err error
		if r.cache, err = wazero.NewCompilationCacheWithDir(config.CacheDir); err != nil {
			return nil, fmt.Errorf("open the Wasm cache: %w", err)
		}
		settings = settings.WithCompilationCache(r.cache)
	}
	r.wazero = wazero.NewRuntimeWithConfig(ctx, settings)
	_, err := wasi_snapshot_preview1.Instantiate(ctx, r.wazero)
	if err == nil {
		_, err = r.wazero.NewHostModuleBuilder(fuel.ImportModule).
			NewFunctionBuilder().WithGoFunction(api.GoFunc(refuel), nil, nil).Export(fuel.ImportName).
			Instantiate(ctx)
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("start the Wasm runtime: %w", err)
	}
	return r, nil
}

// Close frees the runtime.
func (r *Runtime) Close() {
	_ = r.wazero.Close(context.Background())
	if r.cache != nil {
		_ = r.cache.Close(context.Background())
	}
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
