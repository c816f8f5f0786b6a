package rego

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/worker"
)

// isolationPeriod is how long a program keeps to a worker of its own after one died under it.
const isolationPeriod = time.Minute

type program struct {
	*Code
	id       id
	settings string
	hooks    guest.Hooks
	// file and memo are set by the first load.
	file string
	memo memo

	memory int64
	group  *group
	// own is the program's own worker. It is started only when it is needed.
	own *pool
	// isolatedUntil is nil if no worker has died under the program.
	isolatedUntil atomic.Pointer[time.Time]
}

// Configure implements guest.Code. It loads the program into one worker, so that errors show now, and the first call is quick.
func (c *Code) Configure(ctx context.Context, settings string, hooks guest.Hooks) (guest.Program, error) {
	p := &program{Code: c, id: c.runtime.newID(), settings: settings, hooks: hooks, memory: memoryFor(c.size + len(settings))}
	p.group = c.runtime.join(p.id, p.memory)
	p.own = newPool(p.group.workers.config.Memory, 1, keepNone)

	var result loaded
	var problem error
	err := p.inWorker(ctx, func(w *process) (err error) {
		result, problem, err = p.loadInto(ctx, w)
		return err
	})
	if err != nil {
		problem = c.explainCompileFailure(err, p.own, c.size+len(settings))
	}
	if problem != nil {
		p.Close()
		return nil, problem
	}
	p.file = result.File
	p.memo = newMemo(result.Reads)
	return p, nil
}

func (p *program) Close() {
	p.own.close()
	p.runtime.leave(p.group, p.id, p.memory)
}

func (p *program) loadInto(ctx context.Context, w *process) (result loaded, problem, err error) {
	request := load{
		Code:     p.Code.id,
		Files:    p.files,
		Contract: Contract{Point: p.contract.Point, Unchecked: true},
		Program:  p.id,
		Settings: p.settings,
		Timeout:  p.runtime.timeout,
		Forget:   p.runtime.closedAmong(w.programs),
	}
	// The files have passed the check, in this process or in an earlier one, so they get more time than it allows.
	budget := guest.CompileBudget{CPU: compileCPU(p.size + len(p.settings))}
	return w.load(ctx, request, budget.ForServed())
}

// inWorker calls use with one of the group's workers, or with the program's own while it is isolated.
//
// A shared worker may die for another reason than this call: it was killed from outside, or other programs
// left too much in its memory. So the call is made again in a worker that has run nothing else, and only that result counts.
func (p *program) inWorker(ctx context.Context, use func(*process) error) error {
	if until := p.isolatedUntil.Load(); until == nil || time.Now().After(*until) {
		err := p.group.workers.with(ctx, use)
		if !errors.Is(err, worker.ErrOutOfMemory) && !errors.Is(err, worker.ErrDied) {
			return p.isolateIfFatal(err)
		}
	}
	err := p.own.with(ctx, use)
	if errors.Is(err, worker.ErrDied) {
		err = p.own.with(ctx, use)
	}
	return p.isolateIfFatal(err)
}

// isolateIfFatal returns err. If err is a worker's death, later calls keep away from the other modules' workers.
func (p *program) isolateIfFatal(err error) error {
	if worker.IsDeath(err) {
		p.isolatedUntil.Store(new(time.Now().Add(isolationPeriod)))
	}
	return err
}

func (p *program) Decide(ctx context.Context, in guest.Input) (string, error) {
	return p.memo.getOrEvaluate(in.AppendJSON(make([]byte, 0, 1<<10)), func(input []byte) (string, error) { return p.evaluate(ctx, input) })
}

func (p *program) evaluate(ctx context.Context, input []byte) (string, error) {
	call := worker.Call{Request: encodeDecide(p.id, input), Timeout: 2 * p.runtime.timeout, Output: p.hooks.Print}
	var reply []byte
	var problem error
	err := p.inWorker(ctx, func(w *process) (err error) {
		if !w.programs.Has(p.id) {
			if _, problem, err = p.loadInto(ctx, w); problem != nil || err != nil {
				return err
			}
		}
		// A second try gets only what the first left. If that is less than the timeout, the call has run out of time already.
		if call.Timeout < p.runtime.timeout {
			return worker.ErrOverdue
		}
		start := time.Now()
		reply, err = w.Do(ctx, call)
		call.Timeout -= time.Since(start)
		return err
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("%s: %w", p.file, p.explainDeath(err))
	case problem != nil:
		return "", problem
	case reply[0] == timedOut:
		return "", fmt.Errorf("%s: %w", p.file, guest.Timeout(p.runtime.timeout))
	case reply[0] == failed:
		return "", errors.New(string(reply[1:]))
	}
	return string(reply[1:]), nil
}

func (p *program) explainDeath(err error) error {
	switch {
	case errors.Is(err, worker.ErrOverdue):
		return fmt.Errorf("%w, and did not stop, so %w", guest.Timeout(p.runtime.timeout), guest.ErrKilled)
	case errors.Is(err, worker.ErrOutOfMemory):
		return fmt.Errorf("it needs more than the %d MiB of memory that a worker has, so %w", p.own.config.Memory>>20, guest.ErrKilled)
	case worker.IsDeath(err):
		return fmt.Errorf("%w: %w", guest.ErrKilled, err)
	}
	return err
}
