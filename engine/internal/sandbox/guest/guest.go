// Package guest is what the Wasm and Rego runtimes have in common.
package guest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MaxAnswer is the most JSON that one call may return.
const MaxAnswer = 8 << 20

var (
	// ErrTimeout marks a call that used up its time budget. Unlike the other errors
	// of a pure function, it may not recur when the machine is less busy.
	ErrTimeout = errors.New("ran out of time")
	// ErrNoRoom marks a call that failed because other modules use the available memory.
	ErrNoRoom = errors.New("all Wasm modules together reached --wasm-memory-limit")
	// ErrNoWorker marks a failure of a worker process that was not the module's fault.
	ErrNoWorker = errors.New("no worker process is available")
	// ErrKilled marks a call that passed a limit in a way that ended a worker process.
	ErrKilled = errors.New("its worker process was ended")
	// ErrCrashed marks a Wasm guest that trapped, as it does when it panics. Use Crash to make such an error.
	ErrCrashed = errors.New("the module crashed")
	// ErrAnswerTooLarge marks an answer past MaxAnswer.
	ErrAnswerTooLarge = fmt.Errorf("the answer is larger than %d MiB", MaxAnswer>>20)
)

// Timeout is the error for a call that outlasted budget.
func Timeout(budget time.Duration) error { return fmt.Errorf("%w after %s", ErrTimeout, budget) }

// Crash returns an error with the text of cause that is also ErrCrashed.
func Crash(cause error) error { return crash{cause} }

type crash struct{ error }

func (c crash) Unwrap() []error { return []error{c.error, ErrCrashed} }

// Input is a point's input.
type Input interface {
	AppendJSON([]byte) []byte
}

// Hooks tell the host what a running module does.
type Hooks struct {
	// Print gets Rego's print and a Wasm guest's stdout and stderr.
	Print func(text string)
}

// Code is a compiled module. Close it after its programs.
type Code interface {
	// Configure binds the code to settings, which are JSON.
	Configure(ctx context.Context, settings string, hooks Hooks) (Program, error)
	Close()
}

// Program is code with its settings. It is safe for concurrent use until Close.
type Program interface {
	// Decide returns the module's answer as JSON, unchecked.
	Decide(ctx context.Context, in Input) (string, error)
	Close()
}
