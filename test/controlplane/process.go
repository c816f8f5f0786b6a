package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// stopGrace is how long Stop waits before it kills.
const stopGrace = 30 * time.Second

// Process is a running program whose output goes to a file. On Linux it dies
// with its parent. Its methods may be called concurrently, and after it has exited.
type Process struct {
	name     string
	process  *os.Process
	logFile  string
	logStart int64 // where this run's output begins
	done     chan struct{}
	err      error // set before done is closed
}

// StartProcess runs path, with env added to this process's environment and its
// output appended to logFile. Name is for messages. The caller must Stop or Kill it.
func StartProcess(name, path, logFile string, env []string, args ...string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}

	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = log, log
	exited, err := startChild(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &Process{name: name, process: cmd.Process, logFile: logFile, logStart: info.Size(), done: make(chan struct{})}
	go func() {
		if err := <-exited; err != nil {
			p.err = fmt.Errorf("%s: %w", name, err)
		}
		close(p.done)
	}()
	return p, nil
}

// Stop sends SIGTERM and returns what Wait does. A process that is still there
// after 30 seconds is killed, and that is an error.
func (p *Process) Stop() error {
	_ = p.Signal(syscall.SIGTERM) // fails only if it is gone already
	select {
	case <-p.done:
		return p.err
	case <-time.After(stopGrace):
		p.Kill()
		return fmt.Errorf("%s was killed, having outlived SIGTERM by %s", p.name, stopGrace)
	}
}

// Kill sends SIGKILL and waits until the process is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // fails only if it is gone already
	<-p.done
}

// Signal sends sig and does not wait.
func (p *Process) Signal(sig os.Signal) error { return p.process.Signal(sig) }

// Pid returns the process's id.
func (p *Process) Pid() int { return p.process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the process has exited. The error is nil for status 0 and
// otherwise wraps an *exec.ExitError.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Log returns the output so far, without what the file held at the start.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logFile)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(log[min(p.logStart, int64(len(log))):])
}
