package rego

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

func TestAModuleThatKeepsKillingWorkersIsPaused(t *testing.T) {
	// In a script, "a!" is a call for tenant a that kills a worker, "a." is one that answers, "a?" is one that
	// only fails, and a number is that many seconds.
	// The result has a letter for each tenant that is isolated, and a capital if it is paused too.
	for script, want := range map[string]string{
		"a! a!":                          "a",
		"a! 60":                          "",
		"a? a? a? b? c?":                 "",
		"a! a! a!":                       "A",
		"a! a! a! b.":                    "A",
		"a! a! a. a!":                    "a",
		"a! a! 61 a!":                    "a",
		"a! a! a! 1":                     "a",
		"a! a! a! 1 a! 1":                "A",
		"a! a! a! 1 a! 2":                "a",
		"a! b! c!":                       "abcd",
		"a! b! d. c!":                    "abc",
		"a! b! c! d.":                    "abc",
		strings.Repeat("a! ", 99) + "29": "A",
		strings.Repeat("a! ", 99) + "30": "a",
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
		var got string
		for _, tenant := range []string{"a", "b", "c", "d"} {
			if isolated, err := b.check(tenant, now); err != nil {
				got += strings.ToUpper(tenant)
			} else if isolated {
				got += tenant
			}
		}
		if got != want {
			t.Errorf("%.40s: got %q; want %q", script, got, want)
		}
	}
}
