package main

import (
	"errors"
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
	const wantSize = ": want a whole number of bytes, Ki, Mi, Gi or Ti, from 1 to 1024Ti"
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

// parseSize returns 0 for anything but a size within the limit.
func parseSize(text string) int64 {
	shift := 0
	for i, unit := range []string{"Ki", "Mi", "Gi", "Ti"} {
		if number, ok := strings.CutSuffix(text, unit); ok {
			text, shift = number, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > largestSize>>shift {
		return 0
	}
	return n << shift
}
