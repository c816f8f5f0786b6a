//go:build !race

package worker

const (
	memoryFactor = 1
	cpuFactor    = 1
)
