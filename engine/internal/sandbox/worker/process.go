// Package worker runs work that cannot be interrupted, or whose memory cannot be counted, in a child process
// of the same binary. The child has a memory limit, and can be killed.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// programName is a worker's first argument. It tells the binary to be a worker, and shows in ps.
	programName = "trimtab-worker"
	// startTimeout is far more than a start takes, even on a machine that is overloaded.
	startTimeout = time.Minute
	// cancelGrace is how long a call may go on once its caller has gone. Killing it at once would
	// let a tenant replace the workers again and again, by cancelling requests.
	cancelGrace = time.Second
	// lastLook is for a reply that came while this process was frozen or starved past the deadline.
	lastLook = 2 * time.Millisecond
	// maxStderr is enough for the first lines of a crash, which have its cause.
	maxStderr = 4 << 10
)

// These are the ways in which a call can end its worker.
var (
	ErrOutOfMemory = errors.New("ran out of memory")
	ErrOutOfCPU    = errors.New("used up its CPU time")
	ErrOverdue     = errors.New("was killed at its deadline")
	ErrDied        = errors.New("its worker process died")
)

// IsDeath reports whether err is one of those errors.
func IsDeath(err error) bool {
	return errors.Is(err, ErrOutOfMemory) || errors.Is(err, ErrOutOfCPU) || errors.Is(err, ErrOverdue) || errors.Is(err, ErrDied)
}

// Config describes a worker.
type Config struct {
	// Kind is the name that was given to ServeIfAsked.
	Kind string
	// Memory is how many bytes the worker may take, beyond what it has when it starts.
	Memory int64
	// Cores is how many cores it may use at once.
	Cores int
}

// Process is a running worker. It takes one call at a time.
type Process struct {
	command           *exec.Cmd
	requests, replies *os.File
	link              link
	// lifeline is never written to. The worker exits when it closes, as it does when this process dies.
	lifeline *os.File
	stderr   head
	stop     sync.Once
}

// Start returns a worker that is ready for a call. The caller stops it.
func Start(ctx context.Context, config Config) (*Process, error) {
	p := &Process{}
	if err := p.spawn(config); err != nil {
		p.closePipes()
		return nil, fmt.Errorf("start a worker process: %w", err)
	}
	p.link = newLink(p.replies, p.requests)
	if _, err := p.exchange(ctx, nil, Call{Timeout: startTimeout}); err != nil {
		return nil, fmt.Errorf("start a worker process: %w", err)
	}
	return p, nil
}

func (p *Process) spawn(config Config) error {
	path, err := executable()
	if err != nil {
		return err
	}
	theirRequests, requests, requestsErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	theirLifeline, lifeline, lifelineErr := os.Pipe()
	p.requests, p.replies, p.lifeline = requests, replies, lifeline
	theirs := []*os.File{theirRequests, theirReplies, theirLifeline}
	for _, file := range theirs {
		defer file.Close()
	}
	if err := errors.Join(requestsErr, repliesErr, lifelineErr); err != nil {
		return err
	}

	p.command = &exec.Cmd{
		Path: path,
		Args: []string{programName, config.Kind, strconv.FormatInt(config.Memory, 10)},
		// Nothing is inherited, because the engine's environment may hold credentials.
		Env: []string{
			"GOMAXPROCS=" + strconv.Itoa(config.Cores),
			"GOTRACEBACK=none",
			// Otherwise glibc reserves 64 MiB of addresses for each thread, which count against the limit.
			"MALLOC_ARENA_MAX=1",
		},
		Dir:        "/",
		Stderr:     &p.stderr,
		ExtraFiles: theirs,
		// In a group of its own, the worker does not get the terminal's interrupt while the engine finishes its work.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	return p.command.Start()
}

// Call is one request to a worker.
type Call struct {
	Request []byte
	// Timeout is when the worker is killed.
	Timeout time.Duration
	// CPU, if it is not zero, limits the call's CPU time. Unlike Timeout, it does not depend on how busy the machine is.
	CPU time.Duration
	// Output gets the lines that the handler prints. It may be nil if there are none.
	Output func(string)
}

// Do returns the handler's reply. After any error the worker has been stopped.
// The error is ctx's, or wraps one of this package's.
func (p *Process) Do(ctx context.Context, call Call) ([]byte, error) {
	return p.exchange(ctx, &frame{kind: requestFrame, cpu: call.CPU, payload: call.Request}, call)
}

// exchange sends the request, if there is one, and reads up to the next frame that is not output.
func (p *Process) exchange(ctx context.Context, request *frame, call Call) (_ []byte, err error) {
	deadline := time.Now().Add(call.Timeout)
	// These fail only on a closed pipe, and then so do the write and the read.
	_ = p.requests.SetWriteDeadline(deadline)
	_ = p.replies.SetReadDeadline(deadline)
	if ctx.Done() != nil {
		returned := make(chan struct{})
		defer close(returned)
		unregister := context.AfterFunc(ctx, func() { p.killUnless(returned) })
		defer unregister()
	}

	if request != nil {
		err = p.link.send(*request)
	}
	lookedAgain := false
	for err == nil {
		var f frame
		f, err = p.link.receive()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && f.payload == nil && !lookedAgain:
			lookedAgain = true
			err = p.replies.SetReadDeadline(time.Now().Add(lastLook))
		case err != nil:
		case f.kind == outputFrame:
			call.Output(string(f.payload))
		default:
			return f.payload, nil
		}
	}
	p.Stop()
	death := p.causeOfDeath(err)
	if errors.Is(death, ErrDied) && ctx.Err() != nil {
		return nil, ctx.Err() // killUnless ended it. A passed limit is reported even to a caller that has gone.
	}
	return nil, death
}

func (p *Process) killUnless(returned <-chan struct{}) {
	select {
	case <-returned:
	case <-time.After(cancelGrace):
		_ = p.command.Process.Kill() // It may have exited.
	}
}

// causeOfDeath explains the error of a pipe, once the worker has been waited for.
func (p *Process) causeOfDeath(pipeErr error) error {
	printed := p.stderr.String()
	status := p.command.ProcessState.ExitCode()
	switch {
	case status == exitOutOfCPU:
		return ErrOutOfCPU
	case status == exitOutOfMemory, isAllocationFailure(printed):
		return ErrOutOfMemory
	case errors.Is(pipeErr, os.ErrDeadlineExceeded):
		return ErrOverdue
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(printed), "\n")
	return fmt.Errorf("%w: %s", ErrDied, cmp.Or(firstLine, p.command.ProcessState.String()))
}

// isAllocationFailure knows what Go, and the race detector, print when the system refuses them memory.
func isAllocationFailure(printed string) bool {
	// Go's collector does not check the allocation of its span queue, and faults. A fault outside the runtime prints "panic" first.
	if strings.HasPrefix(printed, "SIGSEGV") {
		return true
	}
	messages := []string{"out of memory", "cannot allocate memory", "failed to allocate", "too many address space collisions"}
	return slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(printed, message) })
}

// Stop kills the worker, and waits until it is gone. It may be called more than once.
func (p *Process) Stop() {
	p.stop.Do(func() {
		_ = p.command.Process.Kill() // It may have exited.
		_ = p.command.Wait()         // causeOfDeath reads the status.
		p.closePipes()
	})
}

func (p *Process) closePipes() {
	for _, file := range []*os.File{p.requests, p.replies, p.lifeline} {
		_ = file.Close() // Closing a nil file is only an error.
	}
}

// head keeps the first maxStderr bytes that are written to it.
type head struct{ kept []byte }

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), maxStderr-len(h.kept))]...)
	return len(data), nil
}

func (h *head) String() string { return string(h.kept) }
