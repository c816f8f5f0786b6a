//go:build race

package worker

// The race detector needs several times the memory and the time of the work itself.
const (
	memoryFactor = 4
	cpuFactor    = 6
)
