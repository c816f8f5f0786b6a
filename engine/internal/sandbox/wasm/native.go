package wasm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"os"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/fuel"
)

// digest is the SHA-256 of a rewritten module.
type digest [sha256.Size]byte

// native is a module's machine code. Revisions that differ only in their settings share it.
// It has a wazero runtime of its own, because a runtime reads only one cache folder.
type native struct {
	digest   digest
	wazero   wazero.Runtime
	cache    wazero.CompilationCache
	compiled wazero.CompiledModule
	// size is that of the rewritten module. It stands for the code and data that stay in memory.
	size int64
	// users is guarded by Runtime.mu.
	users int
}

// acquire returns the machine code of a rewritten module. The caller releases it.
func (r *Runtime) acquire(ctx context.Context, binary []byte, budget guest.CompileBudget) (*native, error) {
	id := digest(sha256.Sum256(binary))
	if shared := r.share(id, nil); shared != nil {
		return shared, nil
	}
	fresh, err := r.obtain(ctx, id, binary, budget)
	if err != nil {
		return nil, err
	}
	fresh.digest, fresh.size = id, int64(len(binary))
	shared := r.share(id, fresh)
	if shared != fresh {
		fresh.close()
	}
	return shared, nil
}

// share counts one more user of a module's code. If there is none yet, fresh becomes it, unless that is nil.
func (r *Runtime) share(id digest, fresh *native) *native {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := cmp.Or(r.natives[id], fresh)
	if n != nil {
		n.users++
		r.natives[id] = n
	}
	return n
}

func (r *Runtime) release(n *native) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n.users--
	if n.users == 0 {
		delete(r.natives, n.digest)
		n.close()
	}
}

func (r *Runtime) sizeOfCode() (total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.natives {
		total += n.size
	}
	return total
}

func (r *Runtime) digestsInUse() []digest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.natives))
}

// obtain gets a module's machine code in the first of these ways that works:
//  1. Load it from the cache.
//  2. Have a worker compile it into a folder, and load it from there.
//  3. Compile it in this process. That is safe, now that a worker has done so within its limits.
func (r *Runtime) obtain(ctx context.Context, id digest, binary []byte, budget guest.CompileBudget) (*native, error) {
	if folder := r.cache.find(id); folder != "" {
		if n, err := openNative(ctx, binary, folder); err == nil {
			return n, nil
		}
		_ = os.RemoveAll(folder) // It is damaged. If it stays, each start finds that out again.
	}

	scratch := r.cache.scratch()
	defer os.RemoveAll(scratch)
	inScratch, err := precompile(ctx, binary, scratch, budget)
	if err != nil {
		return nil, err
	}
	if inScratch {
		if n, err := openNative(ctx, binary, scratch); err == nil {
			r.cache.keep(scratch, id, r.digestsInUse())
			return n, nil
		}
	}
	return openNative(ctx, binary, "")
}

// openNative loads a module's code from a cache folder. With no folder, it compiles the module.
func openNative(ctx context.Context, binary []byte, folder string) (_ *native, err error) {
	n := &native{}
	config := wazero.NewRuntimeConfig()
	if folder != "" {
		if n.cache, err = wazero.NewCompilationCacheWithDir(folder); err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(n.cache)
	}
	n.wazero = wazero.NewRuntimeWithConfig(ctx, config)
	err = n.addHostModules(ctx)
	if err == nil {
		n.compiled, err = n.wazero.CompileModule(experimental.WithCompilationWorkers(ctx, compileCores()), binary)
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *native) addHostModules(ctx context.Context) error {
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, n.wazero); err != nil {
		return err
	}
	_, err := n.wazero.NewHostModuleBuilder(fuel.ImportModule).
		NewFunctionBuilder().WithGoFunction(api.GoFunc(refuel), nil, nil).Export(fuel.ImportName).
		Instantiate(ctx)
	return err
}

func (n *native) close() {
	_ = n.wazero.Close(context.Background())
	if n.cache != nil {
		_ = n.cache.Close(context.Background())
	}
}
