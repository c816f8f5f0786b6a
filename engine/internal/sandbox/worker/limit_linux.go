package worker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
)

// executable names this binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

const (
	// arenaSize is the step in which Go reserves addresses for its heap.
	arenaSize = 64 << 20
	// spareAddresses is for what the runtime maps outside the heap.
	spareAddresses = 16 << 20
	// spareThreads is how many threads the runtime may need besides one for each core.
	spareThreads = 3
)

// limitMemory has the kernel refuse the process more than allowance further bytes. Lowering a limit needs no privilege.
//
// RLIMIT_DATA counts writable memory, and stops a heap that grows step by step. It lets one allocation of any size pass,
// because Go maps that over addresses that it has already reserved. RLIMIT_AS stops the reservation.
func limitMemory(allowance int64) (isOver func() bool, _ error) {
	startThreads(runtime.GOMAXPROCS(0) + spareThreads)
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return nil, err
	}
	var addresses, data, unused int64
	if _, err := fmt.Sscan(string(statm), &addresses, &unused, &unused, &unused, &unused, &data); err != nil {
		return nil, fmt.Errorf("read /proc/self/statm: %w", err)
	}
	page := int64(os.Getpagesize())
	wholeArenas := (allowance + arenaSize - 1) / arenaSize * arenaSize
	return nil, errors.Join(
		lower(syscall.RLIMIT_DATA, data*page+allowance*memoryFactor),
		lower(syscall.RLIMIT_AS, addresses*page+(wholeArenas+spareAddresses)*memoryFactor),
		lower(syscall.RLIMIT_CORE, 0),
	)
}

// lower leaves a limit as it is if it is already lower.
func lower(resource int, to int64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return err
	}
	value := min(limit.Cur, uint64(to))
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: value})
}

// startThreads makes the runtime start n threads, which it then keeps for later use.
// In a binary that links C, each has a stack of 8 MiB, which must not come out of the allowance.
func startThreads(n int) {
	var started, finished sync.WaitGroup
	started.Add(n)
	for range n {
		finished.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	finished.Wait()
}
