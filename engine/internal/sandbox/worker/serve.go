package worker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"
)

// These are the descriptors of Cmd.ExtraFiles, in the worker.
const (
	requestsFD = 3 + iota
	repliesFD
	lifelineFD
)

// These are the exit statuses of a worker that has passed a limit. Go's own crashes use 2.
const (
	exitOutOfCPU    = 3
	exitOutOfMemory = 4
)

const (
	// checkPeriod is how often a call's use of the CPU is read.
	checkPeriod = 10 * time.Millisecond
	// gcPercent trades some memory for fewer collections, which a call would have to wait for.
	gcPercent = 200
)

// Handler answers one request, in the worker. It may call output with lines for the host's log.
type Handler func(request []byte, output func(string)) (reply []byte)

// ServeIfAsked never returns in a process that Start began with this kind. In any other it does nothing.
// Call it from init, so that every binary that can start such a worker can also be one, a test's too.
func ServeIfAsked(kind string, newHandler func() Handler) {
	if len(os.Args) != 3 || os.Args[0] != programName || os.Args[1] != kind {
		return
	}
	// During init the main goroutine is locked to its thread, which would make each wake-up slower.
	go func() {
		if err := serve(newHandler()); err != nil && !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}()
	_, _ = io.Copy(io.Discard, pollable(lifelineFD))
	os.Exit(0)
}

// pollable returns a file whose reads park the goroutine, and do not hold a thread.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // Reads work either way.
	return os.NewFile(uintptr(fd), "pipe")
}

func serve(handle Handler) error {
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		return err
	}
	// The collector works harder near this soft limit, so that garbage alone does not reach the hard one.
	debug.SetMemoryLimit(memoryInUse() + memory*3/4)
	debug.SetGCPercent(gcPercent)
	isOverMemory, err := limitMemory(memory)
	if err != nil {
		return fmt.Errorf("limit the memory: %w", err)
	}

	host := newLink(pollable(requestsFD), os.NewFile(repliesFD, "pipe"))
	output := func(line string) {
		_ = host.send(frame{kind: outputFrame, payload: []byte(line)}) // If the host is gone, the reply fails too.
	}
	err = host.send(frame{kind: readyFrame})
	for err == nil {
		var request frame
		if request, err = host.receive(); err != nil {
			break
		}
		stopWatching := watch(request.cpu*cpuFactor, isOverMemory)
		reply := handle(request.payload, output)
		stopWatching()
		err = host.send(frame{kind: replyFrame, payload: reply})
	}
	return err
}

// watch ends the process if a call passes a limit that the system does not enforce. cpu may be zero, and isOverMemory nil.
func watch(cpu time.Duration, isOverMemory func() bool) (stop func()) {
	if cpu == 0 && isOverMemory == nil {
		return func() {}
	}
	cpuAtStart := cpuInUse()
	stopped := make(chan struct{})
	go func() {
		ticker := time.NewTicker(checkPeriod)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			if cpu > 0 && cpuInUse()-cpuAtStart > cpu {
				os.Exit(exitOutOfCPU)
			}
			if isOverMemory != nil && isOverMemory() {
				os.Exit(exitOutOfMemory)
			}
		}
	}()
	return func() { close(stopped) }
}

func cpuInUse() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// memoryInUse is what Go's runtime has taken from the system, and not given back.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
