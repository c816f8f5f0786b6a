package guest

import (
	"errors"
	"fmt"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/worker"
)

// CompileBudget is what a worker may spend on compiling one module.
type CompileBudget struct {
	// CPU is not the time on the clock, so a busy machine does not fail a module.
	CPU    time.Duration
	Memory int64
}

// Timeout ends a compile that gets almost no CPU time.
func (b CompileBudget) Timeout() time.Duration { return 30 * b.CPU }

// ForServed returns the budget for a revision that has passed its checks before.
// It is far larger, so that a slower machine does not unload the module.
func (b CompileBudget) ForServed() CompileBudget {
	return CompileBudget{CPU: 20 * b.CPU, Memory: max(b.Memory, 1<<30)}
}

// Explain words the error of a worker that was compiling. advice tells the author what to do about a limit.
func (b CompileBudget) Explain(err error, advice string) error {
	switch {
	case errors.Is(err, worker.ErrOutOfCPU):
		return fmt.Errorf("compiling it takes more than %s of CPU time; %s", b.CPU.Round(time.Second), advice)
	case errors.Is(err, worker.ErrOutOfMemory):
		return fmt.Errorf("compiling it takes more than %d MiB of memory; %s", b.Memory>>20, advice)
	case errors.Is(err, worker.ErrOverdue):
		return fmt.Errorf("compiling it %w", Timeout(b.Timeout()))
	case errors.Is(err, worker.ErrDied):
		// Something else may have killed it, so another try may work.
		return fmt.Errorf("%w: %w", ErrNoWorker, err)
	}
	return err
}
