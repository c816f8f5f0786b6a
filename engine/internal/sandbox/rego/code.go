package rego

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/worker"
)

// Compiling may take baseCompileCPU, and compileCPUPerMiB for each MiB of text.
const (
	baseCompileCPU   = 5 * time.Second
	compileCPUPerMiB = 15 * time.Second
)

// Code is a module's files. Each worker that needs them compiles them.
type Code struct {
	runtime  *Runtime
	id       id
	files    map[string]string
	contract Contract
	size     int
	// longestFile is named in an error that OPA did not live to give a place.
	longestFile string
}

// Compile checks files, by name. It trusts those of an unchecked contract, so Configure reports their errors.
func (r *Runtime) Compile(ctx context.Context, files map[string]string, contract Contract) (*Code, error) {
	c := &Code{runtime: r, id: r.newID(), files: files, contract: contract}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c.size += len(files[name])
		if c.longestFile == "" || len(files[name]) > len(files[c.longestFile]) {
			c.longestFile = name
		}
	}
	if contract.Unchecked {
		return c, nil
	}

	checks, release := r.checksFor(c.size + len(contract.Settings))
	defer release()
	cpu := compileCPU(c.size + len(contract.Settings))
	var problem error
	check := func(w *process) (err error) {
		budget := guest.CompileBudget{CPU: cpu}
		_, problem, err = w.load(ctx, load{Code: c.id, Files: files, Contract: contract}, budget)
		return err
	}
	err := checks.with(ctx, "", check)
	if errors.Is(err, worker.ErrDied) {
		err = checks.with(ctx, "", check) // Something else may have killed it.
	}
	if err != nil {
		return nil, c.explainCompileFailure(err, cpu, checks)
	}
	return c, problem
}

// checksFor returns workers that decide nothing, and have the memory for a text of size bytes.
func (r *Runtime) checksFor(size int) (_ *pool, release func()) {
	if memory := memoryFor(size); memory > groupMemory {
		own := newPool(callMemory+memory, 1, keepNone)
		return own, own.close
	}
	return r.checks, func() {}
}

// Close implements guest.Code.
func (*Code) Close() {}

func compileCPU(size int) time.Duration {
	return baseCompileCPU + compileCPUPerMiB*time.Duration(size)>>20
}

func (c *Code) explainCompileFailure(err error, cpu time.Duration, in *pool) error {
	budget := guest.CompileBudget{CPU: cpu, Memory: in.config.Memory}
	return fmt.Errorf("%s: %w", c.longestFile, budget.Explain(err, "look for rules whose values or types double at each step"))
}

// load returns the module's fault as problem. After err, the worker is gone.
func (w *process) load(ctx context.Context, request load, budget guest.CompileBudget) (result loaded, problem, err error) {
	reply, err := w.Do(ctx, worker.Call{Request: encodeLoad(request), CPU: budget.CPU, Timeout: budget.Timeout()})
	if err != nil {
		return result, nil, err
	}
	w.programs.Delete(request.Forget...)
	if reply[0] != succeeded {
		return result, errors.New(string(reply[1:])), nil
	}
	if request.Program != 0 {
		w.programs.Insert(request.Program)
	}
	return result, nil, json.Unmarshal(reply[1:], &result)
}
