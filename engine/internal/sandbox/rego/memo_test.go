package rego_test

import (
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/sdk"
)

type labelled struct {
	name   string
	labels map[string]string
}

func (l labelled) AppendJSON(b []byte) []byte {
	in := sdk.StorageProvisionInput{Claim: sdk.Claim{Meta: sdk.Meta{Name: l.name, Labels: l.labels}}}
	return points.StorageProvision().AppendInput(b, in)
}

func TestARememberedAnswerIsNeverAnotherInputs(t *testing.T) {
	r := newRuntime(t, patient)
	long := strings.Repeat("x", 9000)
	var inputs []labelled
	for _, name := range []string{"a", "b"} {
		for _, labels := range []map[string]string{
			nil, {"a": ""}, {"b": ""}, {"a": "b"}, {"b": "a"}, {"a": "a", "b": "b"}, {"a": `a")("b`},
			{"a": `a","b":"b`}, {"a": long, "b": "1"}, {"a": long, "b": "2"},
		} {
			inputs = append(inputs, labelled{name: name, labels: labels})
		}
	}
	for name, rules := range map[string]string{
		"a field":                  `v := input.claim.labels.a`,
		"two fields":               `v := [input.claim.labels.a, input.claim.labels.b]`,
		"a field and its parent":   `v := [input.claim.labels.a, count(input.claim.labels)]`,
		"its absence":              `v if not input.claim.labels.a`,
		"a key from the input":     `v := input.claim.labels[input.claim.name]`,
		"a key of another's":       `v := {"a": 1}[input.claim.name]`,
		"a key from the settings":  `v := input.claim.labels[data.settings.names[0]]`,
		"iteration":                `v contains k if input.claim.labels[k]`,
		"an import":                "import input.claim.labels as l\nv := l.b",
		"a local":                  `v := c.labels.b if c := input.claim`,
		"all of it":                `v := crypto.md5(json.marshal(input))`,
		"object.get":               `v := object.get(input, ["claim", "labels", "b"], 0)`,
		"a function":               "f(k) := input.claim.labels[k]\nv := f(\"b\")",
		"an else":                  `v := 1 if false else := 2 if false else := input.claim.labels.b`,
		"a rule's key":             `v[input.claim.name] := 1`,
		"deep in a rule's head":    `v.x[input.claim.name].y := 1`,
		"every's domain":           `v if every x in input.claim.labels { x == "a" }`,
		"every's body":             `v if every x in ["a"] { x == input.claim.name }`,
		"a comprehension":          `v := [x | x := input.claim.name]`,
		"a template":               `v := $"{input.claim.name}"`,
		"a with":                   "w := input.class.name\nv := x if x := w with input.class.name as input.claim.name",
		"the end of a large input": `v := [count(input.claim.labels), [x | some k, x in input.claim.labels; k == "b"]]`,
	} {
		t.Run(name, func(t *testing.T) {
			rules += "\nanswer := {\"reason\": json.marshal(v)}"
			shared := startIn(t, r, rules, quiet())
			// A module that prints remembers nothing, and is sent the whole input.
			fresh := startIn(t, r, rules+"\nunused if print(1)", quiet())
			answers := map[string]bool{}
			for _, in := range inputs {
				got, err := shared.Decide(t.Context(), in)
				want, _ := fresh.Decide(t.Context(), in)
				if answers[got] = true; err != nil || got != want {
					t.Fatalf("%.80v: got %.80s, %v; with the whole input, it gives %.80s", in, got, err, want)
				}
			}
			if len(answers) < 2 {
				t.Fatalf("no input changes the answer: %v", answers)
			}
		})
	}
}
