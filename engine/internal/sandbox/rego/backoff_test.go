package decision

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

func TestAModuleThatKeepsKillingWorkersIsPaused(t *testing.T) {
	// In a script, "a!" is a call about namespace a that kills a worker, "a." is one that answers, "a?" is one that
	// only fails, and a number is that many seconds.
	for script, wantPaused := range map[string]string{
		"a! a!":                          "",
		"a? a? a? b? c?":                 "",
		"a! a! a!":                       "a",
		"a! a! a! b.":                    "a",
		"a! a! a. a!":                    "",
		"a! a! a! 1":                     "",
		"a! a! a! 1 a! 1":                "a",
		"a! a! a! 1 a! 2":                "",
		"a! b! c!":                       "abcd",
		"a! b! d. c!":                    "",
		"a! b! c! 1 d.":                  "",
		strings.Repeat("a! ", 99) + "29": "a",
		strings.Repeat("a! ", 99) + "30": "",
	} {
		var b backoff
		now := time.Now()
		results := map[string]error{"!": guest.ErrKilled, "?": guest.ErrTimeout, ".": nil}
		for step := range strings.FieldsSeq(script) {
			if seconds, err := strconv.Atoi(step); err == nil {
				now = now.Add(time.Duration(seconds) * time.Second)
			} else {
				b.record(step[:1], results[step[1:]], now)
			}
		}
		var paused string
		for _, namespace := range []string{"a", "b", "c", "d"} {
			if b.check(namespace, now) != nil {
				paused += namespace
			}
		}
		if paused != wantPaused {
			t.Errorf("%.40s: paused for %q; want %q", script, paused, wantPaused)
		}
	}
}
