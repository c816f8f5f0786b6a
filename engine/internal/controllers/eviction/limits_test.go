package eviction

import (
	"math"
	"testing"
	"time"
)

func TestAWaitIsCutToACentury(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	if got := time.Duration(clamp(math.MaxInt64)) * time.Second; got != century {
		t.Errorf("the longest wait is %s", got)
	}
	start := time.Now()
	if at, ever := (zoneLimiter{"a": start}).next("a", math.SmallestNonzeroFloat64); !ever || at.Sub(start) != century {
		t.Errorf("at the slowest rate, the next turn comes after %s", at.Sub(start))
	}
}
