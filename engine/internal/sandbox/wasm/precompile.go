package wasm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/worker"
	"github.com/trimtab/trimtab/engine/internal/truncate"
)

// wazero's compiler cannot be interrupted, and a small module can make it take gigabytes. So a worker compiles
// each module first, into a folder from which the engine then loads it. Without a folder, the worker's compile is only a trial.

const workerKind = "wasm"

// Compiling may take the base amounts, and the others for each MiB of the module.
const (
	baseCompileCPU      = 5 * time.Second
	compileCPUPerMiB    = 4 * time.Second
	baseCompileMemory   = 128 << 20
	compileMemoryPerMiB = 24 << 20
	// maxCompileCores bounds the memory of a compile, which each core adds to.
	maxCompileCores = 4
)

// The first byte of a worker's reply is one of these. An error's text follows invalid.
const (
	stored byte = iota
	notStored
	invalid
)

func init() {
	worker.ServeIfAsked(workerKind, func() worker.Handler { return handleCompile })
}

func compileBudget(size int) guest.CompileBudget {
	return guest.CompileBudget{
		CPU:    baseCompileCPU + compileCPUPerMiB*time.Duration(size)>>20,
		Memory: baseCompileMemory + compileMemoryPerMiB*int64(size)>>20,
	}
}

func compileCores() int { return min(runtime.GOMAXPROCS(0), maxCompileCores) }

// precompile compiles a rewritten module in a new worker, and reports whether its code is now in folder. folder may be empty.
func precompile(ctx context.Context, binary []byte, folder string, budget guest.CompileBudget) (inFolder bool, _ error) {
	w, err := worker.Start(ctx, worker.Config{Kind: workerKind, Memory: budget.Memory, Cores: compileCores()})
	if err != nil {
		return false, cmp.Or(ctx.Err(), fmt.Errorf("%w: %s", guest.ErrNoWorker, err.Error()))
	}
	defer w.Stop()

	// No path has a zero byte.
	request := slices.Concat([]byte(folder), []byte{0}, binary)
	reply, err := w.Do(ctx, worker.Call{Request: request, CPU: budget.CPU, Timeout: budget.Timeout()})
	if err != nil {
		return false, budget.Explain(err, "import less, split the largest function, or inline less")
	}
	if reply[0] == invalid {
		return false, fmt.Errorf("not a valid Wasm module: %s", reply[1:])
	}
	return reply[0] == stored, nil
}

// handleCompile is the worker's side of precompile. The worker is stopped afterwards, so it closes nothing.
func handleCompile(request []byte, _ func(string)) []byte {
	folder, binary, _ := bytes.Cut(request, []byte{0})
	ctx := experimental.WithCompilationWorkers(context.Background(), compileCores())
	config := wazero.NewRuntimeConfig()
	result := notStored
	if len(folder) > 0 {
		if cache, err := wazero.NewCompilationCacheWithDir(string(folder)); err == nil {
			config = config.WithCompilationCache(cache)
			result = stored
		}
	}

	_, err := wazero.NewRuntimeWithConfig(ctx, config).CompileModule(ctx, binary)
	if _, isDiskError := errors.AsType[*fs.PathError](err); isDiskError {
		// The folder is new, so wazero failed to write to it. It does that only after it has compiled the module.
		return []byte{notStored}
	}
	if err != nil {
		return append([]byte{invalid}, truncate.Text(err.Error(), truncate.LogValue)...)
	}
	return []byte{result}
}
