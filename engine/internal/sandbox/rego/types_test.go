package rego_test

import "testing"

func TestMistakesAreFoundInsideFunctionsAndObjectGet(t *testing.T) {
	r := newRuntime(t, patient)
	for _, c := range []struct{ name, rules, place, cause string }{
		{"an argument", "gold(ns) if ns.lables.tier == \"gold\"\nanswer := {} if gold(input.namespace)",
			"p.rego:2:", "input.namespace.lables does not exist; did you mean labels?"},
		{"an argument that is passed on", "a(x) if b(x.claim)\nb(y) if y.nmae == \"n\"\nanswer := {} if a(input)",
			"p.rego:3:", "input.claim.nmae does not exist"},
		{"a result", "owner(x) := x.namespace\nanswer := {} if owner(input).lables.tier",
			"p.rego:3:", "input.namespace.lables does not exist"},
		{"one of several definitions", "f(x) if x.lables.a\nf(x) if x.name == \"b\"\nanswer := {} if f(input.claim)",
			"p.rego:2:", "did you mean labels?"},
		{"a path of object.get", `answer := {} if object.get(input.namespace, ["lables", "tier"], "") == "gold"`,
			"p.rego:2:", "input.namespace.lables does not exist"},
		{"a key of object.get", `answer := {} if object.get(input.claim, "requestByte", 0) > 1`, "p.rego:2:", "did you mean requestBytes?"},
		{"the result of object.get", `answer := {} if object.get(input, "claim", {}).lables.a`, "p.rego:2:", "input.claim.lables"},
		{"a number and a quantity", `answer := {} if input.claim.requestBytes > "10Gi"`,
			"p.rego:2:", "input.claim.requestBytes (a number) is compared with a string"},
		{"a label and a number", "answer := {} if input.claim.labels.size <= 3", "p.rego:2:", "convert the string with units.parse"},
		{"a comparison in a function", "big(size) if size > \"10Gi\"\nanswer := {} if big(input.claim.requestBytes)",
			"p.rego:2:", "is compared with a string"},
		{"a function with a default", "default big(_) := false\nbig(c) if c.requestBytes > \"1Gi\"\nanswer := {} if big(input.claim)",
			"p.rego:3:", "is compared with a string"},
		{"one with an else", "big(c) if c.requestBytes > \"1Gi\"\nelse := false\nanswer := {} if big(input.claim)",
			"p.rego:2:", "is compared with a string"},
		{"all definitions", "f(o) if o.metadata.labels.a\nf(o) if o.metadata.labels.b\nanswer := {} if f(input.namespace)",
			"p.rego:2:", "input.namespace.metadata does not exist"},
		{"a name that is an argument", "get(o, k) := object.get(o, k, {})\nanswer := {} if get(input.namespace, \"lables\").a",
			"p.rego:3:", "did you mean labels?"},
		{"a label with a number as its fallback", `answer := {} if object.get(input.claim.labels, "size", 0) > 3`, "p.rego:2:", "(a string)"},
		{"a setting", "answer := {} if input.claim.requestBytes > data.settings.tier", "p.rego:2:", "with a setting (a string)"},
		{"a comprehension", "long(zones) := [z | some z in zones; z > 3]\nanswer := {\"zones\": long(input.zones)}",
			"p.rego:2:", "input.zones[_] (a string) is compared with a number"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := compile(t, r, map[string]string{"p.rego": header + c.rules})
			wantError(t, err, c.place, c.cause)
		})
	}
}

func TestRulesThatCanBeRightLoad(t *testing.T) {
	r := newRuntime(t, patient)
	for name, rules := range map[string]string{
		"a function of two types":      "f(o) := o.requestBytes\nanswer := {} if f(input.claim) > 1\nanswer := {} if f(input.namespace)",
		"a definition for each type":   "id(o) := o.provisioner\nid(o) := o.name\nanswer := {\"reason\": id(input.claim)}",
		"a test of the type":           "big(v) if { is_string(v); v > \"m\" }\nanswer := {} if big(input.claim.requestBytes)",
		"any label":                    "get(o, k) := o.labels[k]\nanswer := {} if get(input.claim, \"lables\") == \"x\"",
		"a fallback of another type":   `answer := {} if object.get(input.claim.labels, "a", false) != false`,
		"a fallback with other fields": `answer := {} if object.get(input, "claim", {"none": true}).none`,
		"an optional setting":          "answer := {} if { not data.settings.off == true; data.settings.least < input.claim.requestBytes }",
		"one in a list":                "answer := {} if { some r in data.settings.rules; input.claim.requestBytes > r.least }",
		"a setting's special value":    `answer := {} if { data.settings.tier != "gold"; input.claim.requestBytes > data.settings.tier }`,
		"a helper for two layouts": `f(o) := object.get(o, ["metadata", "labels"], object.get(o, "labels", {}))` +
			"\nanswer := {} if f(input.claim).a",
		"a helper that asks for a field": "has(o, k) if o[k]\nanswer := {} if not has(input.claim, \"metadata\")",
		"null":                           `answer := {} if object.get(input.claim, "dataSource", null) != null`,
		"a converted quantity":           `answer := {} if input.claim.requestBytes > units.parse("10Gi")`,
		"another value by with":          "f(x) if x.extra\nanswer := {} if f(input.claim) with input.claim as {\"extra\": true}",
		"an object of the module's":      "f(x) := x.size\nanswer := {} if f({\"size\": 1}) > 0",
	} {
		if _, err := compile(t, r, map[string]string{"p.rego": header + rules}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyTheRulesThatTheAnswerReachesAreChecked(t *testing.T) {
	r := newRuntime(t, patient)
	const library = `package lib
is_gatekeeper if input.review.object
remote := http.send({"url": data.inventory.url})
name := input.claim.name
`
	module := func(rule string) map[string]string {
		return map[string]string{"lib.rego": library, "p.rego": header + "import data.lib\nanswer := {} if " + rule}
	}
	if _, err := compile(t, r, module("lib.name")); err != nil {
		t.Error(err)
	}
	_, err := compile(t, r, module("lib.is_gatekeeper"))
	wantError(t, err, "lib.rego:2:", "input.review does not exist")
	_, err = compile(t, r, module("lib.nmae"))
	wantError(t, err, "p.rego:3:", "data.lib.nmae does not exist; did you mean name?")
	// A computed name may be any of the library's rules.
	_, err = compile(t, r, module("lib[input.claim.name]"))
	wantError(t, err, "lib.rego:3:", "data.inventory does not exist")
}
