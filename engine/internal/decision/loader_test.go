package decision_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

const header = "package storage.provision\n"

func wasmOf(g wasmtest.Guest) string { return string(g.Binary()) }

func wantError(t *testing.T, err error, place, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(decision.Headline(err), cause) {
		t.Errorf("got %v; want %q and %q", err, place, cause)
	}
}

func TestLoadErrorsNameTheFileAndTheCause(t *testing.T) {
	loader := newLoader(t, patient)
	describing := func(text string) []string { return []string{"p.wasm", wasmOf(wasmtest.Guest{Description: text})} }
	for _, c := range []struct {
		name, point  string
		files        []string
		place, cause string
	}{
		{"an unknown point", "storage.provison", []string{"p.rego", header + "answer := {}"}, "m: ", "did you mean storage.provision?"},
		{"a package of no point", "", []string{"p.rego", "package storage\nanswer := {}"}, "m/p.rego: ", "no package is named after a point"},
		{"no package", "", []string{"p.rego", "answer := {}"}, "m/p.rego:1: ", "no package line"},
		{"a package against the label", "storage.provision", []string{"p.rego", "package quota.usage\nanswer := {}"},
			"m/p.rego:1: ", "the package is quota.usage"},
		{"a syntax error", "", []string{"Policy.REGO", header + "answer := {"}, "m/Policy.REGO:2: ", "syntax error"},
		{"an unknown key", "", []string{"p.rego", header + "answer := {}", "module.yml", "\npriorty: 1"},
			"m/module.yml:2: ", "did you mean priority?"},
		{"Wasm against the label", "storage.provision", describing(`{"abi":1,"point":"quota.usage"}`), "m/p.wasm: ", `built for "quota.usage"`},
		{"Wasm of no point", "", describing(`{"abi":1,"point":"weather"}`), "m/p.wasm: ", `unknown point "weather"`},
		{"Wasm that is too new", "", describing(`{"abi":1,"point":"storage.provision","minor":99}`), "m/p.wasm: ", "upgrade the engine"},
		{"truncated Wasm", "", []string{"p.wasm", wasmOf(wasmtest.Guest{})[:90]}, "m/p.wasm: ", "truncated"},
	} {
		t.Run(c.name, func(t *testing.T) {
			req := request("m", sourceOf(t, c.files...))
			req.Point = c.point
			_, err := loader.Load(t.Context(), req)
			if wantError(t, err, c.place, c.cause); decision.Transient(err) || loader.WasmMemory() != 0 {
				t.Errorf("the error is taken for transient, or %d bytes were left in use", loader.WasmMemory())
			}
		})
	}
}

func TestPointOf(t *testing.T) {
	loader := newLoader(t, patient)
	for _, files := range [][]string{{"a.rego", "package lib", "b.rego", header + "broken"}, {"p.wasm", wasmOf(wasmtest.Guest{})}} {
		if got, err := loader.PointOf(t.Context(), "m", sourceOf(t, files...)); err != nil || got != "storage.provision" {
			t.Errorf("%s: got %q, %v", files[0], got, err)
		}
	}
}

func TestFilesInOtherFormsAreUsed(t *testing.T) {
	src := sourceOf(t,
		"Policy.REGO", "\ufeffpackage storage.provision\r\nanswer.fsType := data.settings.fs\r\n",
		"MODULE.yml", "settings:\r\n  fs: xfs\r\n",
		"tests.json", `[{"name": "in JSON", "answer": {"fsType": "ext4"}}]`,
	)
	m := load(t, newLoader(t, patient), "m", src)
	defer m.Close()
	wantError(t, m.Verify(t.Context(), src), `m/tests.json:1: test "in JSON" failed`, `answer.fsType: want "ext4", got "xfs"`)
}

func TestTestsAreAGate(t *testing.T) {
	const rules = header + `
answer.parameters.size := input.claim.requestBytes if input.claim.requestBytes > 0
answer.fsType := data.settings.fs
answer.mountOptions := [] if input.node
answer.reason := "compared if stated"
answer.error := "on purpose" if input.claim.name == "fail"
`
	loader := newLoader(t, patient)
	for _, c := range []struct{ tests, place, cause string }{
		{"- {input: {claim: {requestBytes: 5}}, answer: {parameters: {size: 5}, fsType: own}}", "", ""},
		{"- {answer: {fsType: own, reason: other}}", "1", `answer.reason: want "other"`},
		{"- {settings: {}, answer: {}}\n- {settings: {fs: x}, answer: {fsType: x}}\n- {answer: {fsType: own}}", "", ""},
		{"- {input: {claim: {name: fail}}, error: true}", "", ""},
		{"- {input: {node: {}}, answer: {fsType: own}}", "1", "answer.mountOptions: want nothing, got []"},
		{"- {answer: {fsType: own}}\n- {answer: {fsType: own, capacityBytes: 0}}", "2", "answer.capacityBytes: want 0, got nothing"},
		{"- {error: true}", "1", `want an error, got {"fsType":"own"}`},
		{"- {input: {claim: {name: fail}}, answer: {}}", "1", "failed: on purpose"},
		{"- answer: {}\n  input:\n    claim:\n      requestByte: 1", "4", "input.claim.requestByte does not exist; did you mean requestBytes?"},
		{"- answer: {}\n  input:\n    zones:\n    - a\n    - [b]", "5", "input.zones[1]: want a string, got a list"},
		{"- answer:\n    capacityBytes: 1Gi", "2", `answer.capacityBytes: want a whole number, got "1Gi"`},
	} {
		src := sourceOf(t, "p.rego", rules, "module.yaml", "settings: {fs: own}", "tests.yaml", c.tests)
		m := load(t, loader, "m", src)
		if err := m.Verify(t.Context(), src); c.cause != "" {
			wantError(t, err, "m/tests.yaml:"+c.place+":", c.cause)
		} else if err != nil {
			t.Errorf("%s: %v", c.tests, err)
		}
		m.Close()
	}
}

func TestATestThatTimesOutMayPassLater(t *testing.T) {
	src := sourceOf(t, "p.wasm", wasmOf(wasmtest.Guest{Decide: wasmtest.Forever("")}), "tests.yaml", "- answer: {}")
	m := load(t, newLoader(t, time.Millisecond), "m", src)
	defer m.Close()
	if err := m.Verify(t.Context(), src); !decision.Transient(err) {
		t.Errorf("got %v", err)
	}
}

func TestEvalChecksTheAnswer(t *testing.T) {
	loader := newLoader(t, patient)
	for text, want := range map[string]string{
		` null `: `{}`,
		`{"reason": "r", "parameters": {"b": 1e3, "a": true}, "zones": null}`: `{"parameters":{"a":"true","b":"1000"},"reason":"r"}`,
		`{"reason": "r", "error": "my words"}`:                                ": my words",
		`{"error": 1}`:                                                        "answer.error must be a message",
		`{"fstype": "xfs"}`:                                                   "answer.fstype does not exist; did you mean fsType?",
		`{"capacityBytes": "1"}`:                                              "answer.capacityBytes: want a whole number, got a string",
		`{"deny": true}`:                                                      "answer.deny: want a string, got a boolean",
		`{"deny": ""}`:                                                        "answer.deny is empty; give a message, or leave it out to allow",
		`[]`:                                                                  "want an object, got a list",
		`{}{}`:                                                                "unexpected text after the value",
		"{\"reason\": \"\xff\"}":                                              "not UTF-8",
	} {
		m := load(t, loader, "m", sourceOf(t, "p.wasm", wasmOf(wasmtest.Guest{Answer: text})))
		got, err := m.Eval(t.Context(), artifact.Node{})
		if err != nil {
			got = err.Error()
		}
		if m.Close(); !strings.HasSuffix(got, want) || (err == nil) != (want[0] == '{') {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
