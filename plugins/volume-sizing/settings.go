package main

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/trimtab/trimtab/sdk"
)

// These two keep the arithmetic within 64 bits.
const (
	largestSize     = 1 << 50
	largestHeadroom = 1000
)

type settings struct {
	headroomPercent, step, maxSize int64
	fsType                         string
}

func (s *settings) Configure(v sdk.Value) error {
	v.Only("headroomPercent", "step", "maxSize", "fsType")
	s.headroomPercent = v.Get("headroomPercent").Int(20)
	s.step, s.maxSize = parseSize(v.Get("step").Text("1Gi")), parseSize(v.Get("maxSize").Text("16Ti"))
	s.fsType = v.Get("fsType").Text("xfs")
	const wantSize = ": want a Kubernetes quantity, such as 1.5Gi, above 0 and at most 1Pi"
	switch {
	case s.headroomPercent < 0 || s.headroomPercent > largestHeadroom:
		return errors.New("settings.headroomPercent: want 0 to 1000")
	case s.step == 0:
		return errors.New("settings.step" + wantSize)
	case s.maxSize == 0:
		return errors.New("settings.maxSize" + wantSize)
	}
	return nil
}

// parseSize reads a quantity as Kubernetes does, and rounds it up. It returns 0 for
// anything but a size within the limit. Kubernetes' own package is too large for a guest.
func parseSize(text string) int64 {
	suffix := strings.TrimLeft(text, "+-.0123456789")
	number := strings.TrimSuffix(text, suffix)

	binary := map[string]int{"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
	decimal := map[string]string{"n": "e-9", "u": "e-6", "m": "e-3", "k": "e3", "M": "e6", "G": "e9", "T": "e12", "P": "e15", "E": "e18"}
	switch {
	case decimal[suffix] != "":
		number += decimal[suffix]
	case binary[suffix] != 0:
	case strings.Trim(suffix, "eE+-0123456789") == "":
		number += suffix
	default:
		return 0
	}

	// A float64 holds every whole number up to the limit.
	amount, err := strconv.ParseFloat(number, 64)
	size := math.Ceil(math.Ldexp(amount, binary[suffix]))
	if err != nil || size < 0 || size > largestSize {
		return 0
	}
	return int64(size)
}
