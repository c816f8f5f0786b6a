//go:build !linux

package worker

import "os"

func executable() (string, error) { return os.Executable() }

// limitMemory returns a check that the worker repeats during each call. macOS has no limit that a Go process can rely on.
func limitMemory(allowance int64) (isOver func() bool, _ error) {
	limit := memoryInUse() + allowance
	return func() bool { return memoryInUse() > limit }, nil
}
