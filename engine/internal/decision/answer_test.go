package decision_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// evaluate returns what rules answer to an empty input, or else the error's text.
func evaluate(t *testing.T, loader *decision.Loader, point, rules string) string {
	t.Helper()
	m := load(t, loader, "m", sourceOf(t, "p.rego", "package "+point+"\n"+rules))
	defer m.Close()
	got, err := m.Eval(t.Context(), artifact.Node{})
	if err != nil {
		return err.Error()
	}
	return got
}

func TestAnEmptySetAbstainsAndAnEmptyListIsAValue(t *testing.T) {
	loader := newLoader(t, patient)
	for _, c := range []struct{ point, field, cleared string }{
		{"storage.provision", "mountOptions", `{"mountOptions":[]}`},
		{"storage.provision", "zones", `{"zones":[]}`},
		{"storage.provision", "removeParameters", `{}`},
		{"service.ip", "ranges", `{"ranges":[]}`},
		{"service.ip", "exclude", `{}`},
		{"service.nodeport", "ranges", `{"ranges":[]}`},
		{"node.cidr", "ranges", `{"ranges":[]}`},
		{"namespace.delete", "first", `{"first":[]}`},
		{"endpoints.select", "exclude", `{}`},
		{"endpoints.select", "hints.web.zones", `{"hints":{"web":{"zones":[]}}}`},
		{"endpoints.select", "hints.web.nodes", `{"hints":{"web":{"nodes":[]}}}`},
	} {
		for rules, want := range map[string]string{
			`answer.%s contains "a" if 1 > 2`: `{}`,
			`answer.%s := {x | some x in []}`: `{}`,
			`answer.%s := []`:                 c.cleared,
		} {
			rules = fmt.Sprintf(rules, c.field)
			if got := evaluate(t, loader, c.point, rules); got != want {
				t.Errorf("%s: %s: got %s; want %s", c.point, rules, got, want)
			}
		}
	}
	const mixed = `answer.hints := {"a": {"nodes": set(), "zones": {"z"}}, "b": {"zones": set()}, "c": {}}`
	if got, want := evaluate(t, loader, "endpoints.select", mixed), `{"hints":{"a":{"zones":["z"]},"c":{}}}`; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestANullErrorIsNoError(t *testing.T) {
	loader := newLoader(t, patient)
	for answer, want := range map[string]string{
		`{"error": null, "deny": "no"}`:                 `{"deny":"no"}`,
		`{"error": null, "fsType": "xfs", "zones": []}`: `{"zones":[],"fsType":"xfs"}`,
		`{"error": null}`:                               `{}`,
		`{"error": null, "fsType": 4}`:                  "answer.fsType: want a string",
		`{"error": "broken", "deny": "no"}`:             ": broken",
		`{"error": false}`:                              "answer.error must be a message",
	} {
		if got := evaluate(t, loader, "storage.provision", "answer := "+answer); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", answer, got, want)
		}
	}
}

func TestEveryNumberThatRegoMakesCanBeAnswered(t *testing.T) {
	loader := newLoader(t, patient)
	for number, want := range map[string]string{
		`9007199254740993.0`:             "9007199254740993",
		`9.007199254740993e15`:           "9007199254740993",
		`9223372036854775807.0`:          "9223372036854775807",
		`100 * 1.1`:                      "110",
		`3 * 1.1`:                        "3.3",
		`4503599627370497.5`:             "4503599627370497.5",
		`units.parse("10737418240000m")`: "10737418240",
		`to_number("+5")`:                "5",
		`to_number("007")`:               "7",
		`to_number("-010")`:              "-10",
		`to_number("5.")`:                "5",
		`to_number(".5")`:                "0.5",
		`to_number("+.5e1")`:             "5",
		`to_number("+9007199254740993")`: "9007199254740993",
		`.25`:                            "0.25",
	} {
		got := evaluate(t, loader, "storage.provision", "answer.parameters.n := "+number)
		if got != `{"parameters":{"n":"`+want+`"}}` {
			t.Errorf("%s as a parameter: got %s; want %s", number, got, want)
		}
		got = evaluate(t, loader, "storage.provision", "answer.capacityBytes := "+number)
		if strings.Contains(want, ".") {
			want = "want a whole number"
		} else {
			want = `{"capacityBytes":` + want + `}`
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s as a size: got %s; want %s", number, got, want)
		}
	}
}
