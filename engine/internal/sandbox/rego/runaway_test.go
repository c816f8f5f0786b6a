package rego_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/resident"
)

const (
	outOfTime   = "ran out of time"
	killedLate  = "did not stop, so its worker process was ended"
	outOfMemory = "MiB of memory that a worker has"
)

// chain applies step to first, n times. In step, X stands for the last value.
func chain(first, step string, n int) string {
	rules := "x0 := " + first + "\n"
	for i := range n {
		rules += fmt.Sprintf("x%d := %s\n", i+1, strings.ReplaceAll(step, "X", fmt.Sprint("x", i)))
	}
	return rules + fmt.Sprintf("last := x%d\n", n)
}

// sharedParts compares two equal lists that are each a billion values when written out. object.get hides their types from the compiler.
func sharedParts() string {
	list := chain("input.claim.name", `object.get({"pair": [X, X]}, "pair", 0)`, 30)
	other := strings.NewReplacer("x", "y", "last", "other").Replace(list)
	return list + other + "answer := {} if last == other"
}

type runaway struct{ name, rules, want string }

func runaways() []runaway {
	const use = "answer := {} if last\n"
	return []runaway{
		{"cross product", `answer := {} if { r := numbers.range(1, 2000); some a in r; some b in r; some c in r; a + b + c < 0 }`, outOfTime},
		{"comparing shared parts", sharedParts(), killedLate},
		{"a huge regular expression", `answer := {} if regex.match(".{999}.{999}.{999}.{999}[bc]", last)` + "\n" +
			chain(`"aaaa"`, `concat("", [X, X, X, X])`, 8), killedLate},
		{"squaring", use + chain(`99999`, `X * X`, 40), outOfTime},
		{"a quantity with an exponent", `answer := {} if { some n in numbers.range(1, 999); units.parse_bytes("1e999999Ei") < n }`, outOfTime},
		{"range", `answer := {} if numbers.range(1, 1000000000000)`, outOfTime},
		{"doubling a string", use + chain(`"ab"`, `concat("", [X, X])`, 40), outOfMemory},
		{"one huge string", use + chain(`"aaaa"`, `replace(X, "a", X)`, 4), outOfMemory},
		{"nested templates", use + chain(`"ab"`, `$"{X}{X}{X}{X}"`, 30), outOfMemory},
		{"padding", `answer := {} if sprintf("` + strings.Repeat("%999999[1]d", 5000) + `", [1])`, outOfMemory},
		{"answer", "answer := {\"zones\": [last | some _ in numbers.range(1, 10000)]}\n" + chain(`"ab"`, `concat("", [X, X])`, 16),
			"larger than 8 MiB"},
	}
}

func TestRunawaysAreStopped(t *testing.T) {
	slow, hasty := newRuntime(t, patient), newRuntime(t, 100*time.Millisecond)
	for _, c := range runaways() {
		t.Run(c.name, func(t *testing.T) {
			timesOut := c.want == outOfTime || c.want == killedLate
			r := slow
			if timesOut {
				r = hasty
			}
			_, err := startIn(t, r, c.rules, quiet()).Decide(t.Context(), claim{})
			if c.name == "comparing shared parts" && !errors.Is(err, guest.ErrTimeout) {
				// It allocates as it runs, so a fast machine reaches the memory limit before the deadline.
				c.want = outOfMemory
				timesOut = false
			}
			wantError(t, err, "p.rego", c.want)
			if errors.Is(err, guest.ErrTimeout) != timesOut {
				t.Errorf("%v: ErrTimeout must mark timeouts, and only those", err)
			}
		})
	}
}

func TestAWorkersDeathFailsOnlyTheCallThatCausedIt(t *testing.T) {
	r := newRuntime(t, patient)
	rules := "answer := {} if { input.claim.name == \"deadly\"; last }\n" + chain(`"ab"`, `concat("", [X, X])`, 40)
	deadly := startIn(t, r, rules, quiet())
	neighbour := startIn(t, r, `answer.reason := input.claim.name`, quiet())

	var calls sync.WaitGroup
	var dead atomic.Bool
	calls.Go(func() {
		defer dead.Store(true)
		if _, err := deadly.Decide(t.Context(), labelled{name: "deadly"}); !errors.Is(err, guest.ErrKilled) {
			t.Errorf("the deadly call gives %v", err)
		}
	})
	for _, program := range []guest.Program{deadly, neighbour} {
		calls.Go(func() {
			for n := 0; n < 10 || !dead.Load(); n++ {
				if _, err := program.Decide(t.Context(), labelled{name: fmt.Sprint(n)}); err != nil {
					t.Errorf("another call fails: %v", err)
					return
				}
			}
		})
	}
	calls.Wait()
}

func TestACompileThatNeverEndsIsStopped(t *testing.T) {
	r := newRuntime(t, patient)
	serving := startIn(t, r, `answer.reason := input.claim.name`, quiet())
	_, err := compile(t, r, map[string]string{"p.rego": header + "answer := {} if last\n" + chain("1", "[X, X]", 36)})
	wantError(t, err, "p.rego: ", "compiling it takes more than")
	if errors.Is(err, guest.ErrTimeout) {
		t.Error("the error would be taken for a busy machine, and the text tried again")
	}
	if _, err := serving.Decide(t.Context(), claim{}); err != nil {
		t.Error(err)
	}
}

// BenchmarkRunaway reports the longest that each runaway ran under the default timeout, and the most memory that a worker held.
func BenchmarkRunaway(b *testing.B) {
	for _, c := range runaways() {
		b.Run(c.name, func(b *testing.B) {
			program := start(b, c.rules, 250*time.Millisecond, quiet())
			resident.Runaway(b, func() error {
				_, err := program.Decide(b.Context(), claim{})
				return err
			})
		})
	}
}
