// Package resident measures the memory of a benchmark's own process, which Go's
// statistics cannot: guests and their code live outside the heap. It needs Linux.
package resident

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Settled returns the process's resident memory in MiB, after garbage has been returned to the system.
func Settled(b *testing.B) float64 {
	debug.FreeOSMemory()
	debug.FreeOSMemory() // compiled code is unmapped by finalizers, a cycle later
	return status(b, "VmRSS:")
}

// Runaway is Peak for a call that must fail.
func Runaway(b *testing.B, call func() error) {
	Peak(b, func() {
		if call() == nil {
			b.Fatal("the runaway was not stopped")
		}
	})
}

// Peak reports the longest that a call took, and the most that the process held meanwhile.
// It also reports the peak of the largest worker that has ended so far, in this benchmark or an earlier one.
func Peak(b *testing.B, call func()) {
	Settled(b)
	const resetPeak = "5"
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		b.Fatal(err)
	}
	var longest time.Duration
	for b.Loop() {
		start := time.Now()
		call()
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
	b.ReportMetric(status(b, "VmHWM:"), "peak-MiB")
	var workers syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &workers); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(workers.Maxrss)/1024, "largest-worker-MiB")
}

func status(b *testing.B, field string) float64 {
	text, err := os.ReadFile("/proc/self/status")
	if err != nil {
		b.Fatal(err)
	}
	var kib float64
	_, rest, _ := strings.Cut(string(text), field)
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		b.Fatalf("read %s: %v", field, err)
	}
	return kib / 1024
}
