package rego_test

import (
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

func TestAnswers(t *testing.T) {
	r := newRuntime(t, patient)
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
		if got, err := startIn(t, r, rules, quiet()).Decide(t.Context(), claim{}); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", rules, got, err, want)
		}
	}
}

func TestErrorsAreNeverTakenForUndefined(t *testing.T) {
	r := newRuntime(t, patient)
	for rules, cause := range map[string]string{
		`answer.capacityBytes := to_number(input.claim.name)`:            "to_number",
		`answer.capacityBytes := 1 / (input.claim.requestBytes - 1024)`:  "divide by zero",
		`answer := {"reason": name} if some name in data.settings.names`: "conflicting values",
	} {
		_, err := startIn(t, r, rules, quiet()).Decide(t.Context(), claim{})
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

func TestALongPrintIsCut(t *testing.T) {
	var printed string
	hooks := guest.Hooks{Print: func(text string) { printed = text }}
	_, err := start(t, `answer := {} if print(sprintf("%99999d", [7]))`, patient, hooks).Decide(t.Context(), claim{})
	if err != nil || len(printed) > 16<<10 || !strings.HasSuffix(printed, " 7") {
		t.Errorf("it printed %d bytes, with the error %v", len(printed), err)
	}
}
