package rego_test

import (
	"slices"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/sandbox/rego"
)

func TestLoadErrorsNameThePlaceAndTheCause(t *testing.T) {
	r := newRuntime(t, patient)
	for _, c := range []struct{ name, source, place, cause string }{
		{"syntax", header + "\nanswer := {\"deny\": }", "p.rego:3:", "syntax error"},
		{"an empty file", "", "p.rego", "empty"},
		{"no package", "answer := {}", "p.rego:1:", "package"},
		{"v0", header + "answer = {} {\n true\n}", "p.rego:2:", "opa fmt --write --v0-v1"},
		{"another package", "package storage.provison\nanswer := {}", "p.rego:1:", "one file must begin with: package storage.provision"},
		{"no answer", header + "anwser := {}", "p.rego:1:", "no rule named answer; is anwser meant to be it?"},
		{"answer is a function", header + "answer(x) := x", "p.rego:2:", "not a function"},
		{"a misspelt input field", header + "answer := {} if {\n input.claim.requestByte > 1\n}",
			"p.rego:3:", "input.claim.requestByte does not exist; did you mean requestBytes?"},
		{"one at the top", header + "answer := {} if input.pvc.name", "p.rego:2:", "input.pvc does not exist"},
		{"one behind a variable", header + "answer := {} if {\n c := input.claim\n c.label.app\n}",
			"p.rego:4:", "c.label does not exist; did you mean labels?"},
		{"one behind a rule", header + "c := input.claim\nanswer := {} if c.label.app", "p.rego:3:", "did you mean labels?"},
		{"one under not", header + "answer := {} if not input.claim.datasource", "p.rego:2:", "did you mean dataSource?"},
		{"one in an else", header + "answer := {} if false\nelse := {} if input.claim.nmae", "p.rego:3:", "did you mean name?"},
		{"an input of the wrong type", header + `answer := {} if input.claim.requestBytes == "1Gi"`, "p.rego:2:", "match error"},
		{"a misspelt answer field", header + "answer := {\n\"zones\": [],\n\"fstype\": \"xfs\"}",
			"p.rego:4:", "answer.fstype does not exist; did you mean fsType?"},
		{"one in a head", header + "answer.zones := []\nanswer.capacity := 1", "p.rego:3:", "answer.capacity does not exist"},
		{"one in a second rule", header + "answer := {} if false\nanswer := {\"denied\": \"no\"}", "p.rego:3:", "answer.denied does not exist"},
		{"one in an else's answer", header + "answer := {} if false\nelse := {\"denied\": \"no\"}", "p.rego:3:", "answer.denied does not exist"},
		{"misspelt settings", header + "answer := {} if data.setings.on", "p.rego:2:", "data.setings does not exist; did you mean settings?"},
		{"a misspelt rule", header + "gold := true\nanswer := {} if glod", "p.rego:3:", "glod is unsafe"},
		{"a misspelt built-in", header + `answer := {} if startwith("a", "b")`, "p.rego:2:", "did you mean startswith?"},
		{"a conflict", header + "answer := {}\nanswer.zones := []", "p.rego:2:", "conflicts with: rule data.storage.provision.answer.zones"},
		{"recursion", header + "answer := other\nother := answer", "p.rego:", "recursive"},
		{"a forbidden built-in through with", header + "answer := {} if bits.or(1, 1) with bits.or as bits.lsh", "p.rego:2:", "bits"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := compile(t, r, map[string]string{"p.rego": c.source})
			wantError(t, err, c.place, c.cause)
		})
	}
}

func TestBuiltinsOffTheListAreRefused(t *testing.T) {
	r := newRuntime(t, patient)
	for name, arguments := range map[string]string{
		"http.send": "{}", "net.lookup_ip_addr": `""`, "time.now_ns": "", "rand.intn": `"a", 2`, "uuid.rfc4122": `"a"`,
		"opa.runtime": "", "bits.lsh": "1, 2", "strings.render_template": `"", {}`, "net.cidr_expand": `""`,
	} {
		_, err := compile(t, r, map[string]string{"p.rego": header + "answer := {} if " + name + "(" + arguments + ")"})
		wantError(t, err, "p.rego:2:", "the built-in function "+name+" is not allowed")
	}
}

func TestHelperPackages(t *testing.T) {
	r := newRuntime(t, patient)
	main := header + "import data.lib\nanswer := {\"capacityBytes\": lib.double(input.claim.requestBytes)}"
	if _, err := compile(t, r, map[string]string{"p.rego": main, "lib.rego": "package lib\ndouble(n) := 2 * n"}); err != nil {
		t.Error(err)
	}
	_, err := compile(t, r, map[string]string{"p.rego": main, "lib.rego": "package lib\ndouble(n) := input.claim.size"})
	wantError(t, err, "lib.rego:2:", "input.claim.size does not exist")
	_, err = compile(t, r, map[string]string{"p.rego": header + "answer := {}", "s.rego": "package settings\nx := 1"})
	wantError(t, err, "s.rego:1:", "would hide data.settings")
}

func TestPackagesOfFilesThatDoNotCompile(t *testing.T) {
	got := rego.Packages(map[string]string{"a": "# package no\n\npackage b.c # why\n{{{", "b": "package a", "c": "package a", "d": ""})
	if !slices.Equal(got, []string{"a", "b.c"}) {
		t.Errorf("got %q", got)
	}
}
