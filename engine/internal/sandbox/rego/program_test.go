package rego_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/resident"
)

func TestAnswers(t *testing.T) {
	for rules, want := range map[string]string{
		`answer := {} if false`:                                                                        `null`,
		`answer.capacityBytes := units.parse_bytes("1e3Ki")`:                                           `{"capacityBytes":1024000}`,
		`answer := null`:                                                                               `null`,
		`answer.deny := "no" if input.node`:                                                            `{}`,
		`answer.capacityBytes := data.settings.size + 1`:                                               `{"capacityBytes":9007199254740994}`,
		`answer.zones contains z if some z in data.settings.names`:                                     `{"zones":["a","b"]}`,
		`answer.parameters[k] := v if some k, v in [[], {}, "{["]`:                                     `{"parameters":{"0":[],"1":{},"2":"{["}}`,
		`answer.reason := "a\"\n\u00e9"`:                                                               `{"reason":"a\"\u000aé"}`,
		`answer.reason := $"{input.claim.labels.app} {2 * 3}"`:                                         `{"reason":"web 6"}`,
		`answer.reason := concat("-", split(sprintf("%d %s", [6 / 2, "x"]), " "))`:                     `{"reason":"3-x"}`,
		`answer.reason := input.claim.name if every n in numbers.range(1, 3) { n * n < 10 }`:           `{"reason":"data"}`,
		"name := input.claim.name\nanswer.reason := n if n := name with input.claim.name as \"other\"": `{"reason":"other"}`,
	} {
		if got, err := start(t, rules, patient, quiet()).Decide(t.Context(), claim{}); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", rules, got, err, want)
		}
	}
}

func TestErrorsAreNeverTakenForUndefined(t *testing.T) {
	for rules, cause := range map[string]string{
		`answer.capacityBytes := to_number(input.claim.name)`:            "to_number",
		`answer.capacityBytes := 1 / (input.claim.requestBytes - 1024)`:  "divide by zero",
		`answer := {"reason": name} if some name in data.settings.names`: "conflicting values",
	} {
		_, err := start(t, rules, patient, quiet()).Decide(t.Context(), claim{})
		wantError(t, err, "p.rego:2:", cause)
	}
}

func TestPrintReachesTheHook(t *testing.T) {
	hooks, printed := quiet(), ""
	hooks.Print = func(text string) { printed = text }
	printing := start(t, `answer := {} if print("size", input.claim.requestBytes)`, patient, hooks)
	if _, err := printing.Decide(t.Context(), claim{}); err != nil || printed != "p.rego:2: size 1024" {
		t.Errorf("got %q, %v", printed, err)
	}
}

const (
	outOfTime = "ran out of time"
	tooLarge  = "the result is too large"
)

// chain applies step to first, n times. In step, X stands for the last value.
func chain(first, step string, n int) string {
	rules := "x0 := " + first + "\n"
	for i := range n {
		rules += fmt.Sprintf("x%d := %s\n", i+1, strings.ReplaceAll(step, "X", fmt.Sprint("x", i)))
	}
	return rules + fmt.Sprintf("last := x%d\n", n)
}

type runaway struct{ name, rules, want string }

func runaways() []runaway {
	const use = "answer := {} if last\n"
	return []runaway{
		{"cross product", `answer := {} if { r := numbers.range(1, 2000); some a in r; some b in r; some c in r; a + b + c < 0 }`, outOfTime},
		{"collected cross product",
			`answer := {} if { r := numbers.range(1, 2000); count([[a, b, c] | some a in r; some b in r; some c in r]) }`, outOfTime},
		{"range", `answer := {} if numbers.range(1, 1000000000000)`, tooLarge},
		{"range in steps", `answer := {} if numbers.range_step(1, 1000000000000000, 100000)`, tooLarge},
		{"nested concat", use + chain(`"ab"`, `concat("", [X, X, X, X])`, 30), tooLarge},
		{"nested replace", use + chain(`"aaaa"`, `replace(X, "a", X)`, 10), tooLarge},
		{"nested templates", use + chain(`"ab"`, `$"{X}{X}{X}{X}"`, 30), tooLarge},
		{"nested lists", use + chain(`[1]`, `array.concat(X, X)`, 40), tooLarge},
		{"nested escapes", use + chain(`"\""`, `json.marshal(X)`, 60), tooLarge},
		{"padding", `answer := {} if sprintf("` + strings.Repeat("%999999[1]d", 500) + `", [1])`, tooLarge},
		{"a quantity with an exponent", `answer := {} if units.parse_bytes("1e999999Ei")`, tooLarge},
		{"squaring", use + chain(`99999`, `X * X`, 40), tooLarge},
		{"answer", "answer := {\"zones\": [last | some _ in numbers.range(1, 10000)]}\n" + chain(`"ab"`, `concat("", [X, X])`, 16),
			"larger than 8 MiB"},
	}
}

func TestRunawaysAreStopped(t *testing.T) {
	for _, c := range runaways() {
		t.Run(c.name, func(t *testing.T) {
			timeout := patient
			if c.want == outOfTime {
				timeout = 50 * time.Millisecond
			}
			_, err := start(t, c.rules, timeout, quiet()).Decide(t.Context(), claim{})
			if wantError(t, err, "p.rego", c.want); errors.Is(err, guest.ErrTimeout) != (c.want == outOfTime) {
				t.Errorf("%v: ErrTimeout must mark timeouts, and only those", err)
			}
		})
	}
}

func TestACallThatIgnoresItsTimeoutIsReported(t *testing.T) {
	var printed bool
	stuck, returned := make(chan struct{}, 100), make(chan struct{}, 100)
	// A print that blocks stands in for a built-in that does not return.
	hooks := guest.Hooks{
		Print: func(string) {
			printed = true
			<-stuck
		},
		Stuck: func() func() {
			stuck <- struct{}{}
			return func() { returned <- struct{}{} }
		},
	}
	program := start(t, "answer := {} if {\n print(1)\n input.claim.name\n}", 20*time.Millisecond, hooks)
	for !printed { // on a busy machine the time may be up before the print
		_, err := program.Decide(t.Context(), claim{})
		wantError(t, err, "p.rego", outOfTime)
	}
	<-returned
}

func TestAPanicInOPAIsAnError(t *testing.T) {
	hooks := quiet()
	hooks.Print = func(string) { panic("a fault") }
	_, err := start(t, "answer := {} if print(1)", patient, hooks).Decide(t.Context(), claim{})
	wantError(t, err, "p.rego", "a fault")
}

// BenchmarkRunaway reports the longest that each runaway ran under the default
// timeout, and the most memory that the whole process held meanwhile.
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
