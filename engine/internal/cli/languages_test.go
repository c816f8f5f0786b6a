//go:build languages

package cli

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/rego"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm"
)

const (
	checkout = "../../../"
	example  = "examples/four-languages/"
)

// engine runs a command, and returns all that it printed.
func engine(t *testing.T, stdin string, args ...string) (string, error) {
	var output strings.Builder
	root := Root()
	root.SetArgs(append(args, "--decision-timeout=1m"))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&output)
	root.SetErr(&output)
	err := root.ExecuteContext(t.Context())
	return output.String(), err
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(checkout + name)
	must(t, err)
	return string(content)
}

func TestLanguagesAgree(t *testing.T) {
	t.Setenv("CARGO_TARGET_DIR", t.TempDir())
	// Builds leave files beside the source, so they run in a copy.
	top := t.TempDir()
	for _, dir := range []string{example, "sdk", "internal"} {
		must(t, os.CopyFS(filepath.Join(top, dir), os.DirFS(checkout+dir)))
	}
	write(t, top, "go.mod", read(t, "go.mod"), "go.sum", read(t, "go.sum"))

	for _, language := range []string{"rego", "go", "rust", "c"} {
		t.Run(language, func(t *testing.T) {
			dir := filepath.Join(top, example, language)
			if language == "c" {
				args := strings.Fields(regexp.MustCompile(`(?m)^clang .*`).FindString(read(t, example+"README.md")))
				clang := exec.CommandContext(t.Context(), args[0], args[1:]...)
				clang.Dir = filepath.Dir(dir)
				if output, err := clang.CombinedOutput(); err != nil || len(output) > 0 {
					t.Fatalf("clang: %v\n%s", err, output)
				}
			}
			if output, err := engine(t, "", "test", dir); err != nil || !strings.Contains(output, " passed, 0 failed") {
				t.Fatalf("%v\n%s", err, output)
			}
			src, err := readSource(t.Context(), dir, io.Discard)
			must(t, err)
			for _, name := range []string{"tests.yaml", "module.yaml"} {
				if string(src.Files[name]) != read(t, example+name) {
					t.Errorf("it has a %s of its own", name)
				}
			}
			program, memory := start(t, src)
			t.Run("an input from a later engine", func(t *testing.T) { checkLaterInput(t, program) })
			if language == "rust" || language == "c" {
				t.Run("soak", func(t *testing.T) { soak(t, program, memory) })
			}
		})
	}
}

// rawInput can hold what tests.yaml cannot, since the loader checks that against the contract.
type rawInput string

func (r rawInput) AppendJSON(b []byte) []byte { return append(b, r...) }
func (r rawInput) term() *ast.Term {
	value, _ := ast.ValueFromReader(strings.NewReader(string(r)))
	return ast.NewTerm(value)
}

// start also returns a gauge of the Wasm memory in use.
func start(t *testing.T, src *artifact.Source) (guest.Program, func() int64) {
	runtime, err := wasm.NewRuntime(wasm.Config{Timeout: time.Minute, MemoryLimit: decision.DefaultMemoryLimit})
	must(t, err)
	var code guest.Code
	if file, binary := src.Wasm(); file != "" {
		t.Logf("%d KiB, and %d packed", len(binary)>>10, len(artifact.Compress(binary, true))>>10)
		code, err = runtime.Compile(t.Context(), file, binary)
	} else {
		terms := points.StorageProvision().Terms
		regoRuntime := rego.NewRuntime(time.Minute)
		t.Cleanup(regoRuntime.Close)
		code, err = regoRuntime.Compile(t.Context(), src.Rego(), rego.Contract{
			Point:        terms.Point,
			InputSchema:  terms.InputSchema,
			AnswerFields: strings.Fields(terms.AnswerFields),
		})
	}
	must(t, err)
	t.Cleanup(code.Close)
	program, err := code.Configure(t.Context(), `{"annotation": "é/😀", "maxBytes": 10}`,
		guest.Hooks{Print: func(string) {}})
	must(t, err)
	t.Cleanup(program.Close)
	return program, runtime.MemoryInUse
}

// checkLaterInput gives unknown fields that look like known ones, and other spacing and escapes than the host's.
func checkLaterInput(t *testing.T, program guest.Program) {
	got, err := program.Decide(t.Context(), rawInput(` {
		"later" : {"claim": {"requestBytes": 1}, "list": [null, true, -1.5e3, "]}\\", {}]},
		"claim": {"later": [{"requestBytes": 1}], "requestBytes" : 11 },
		"namespace": {"later": null, "annotations": {"\u00e9\/\ud83d\ude00": "Zo\u00eb"}}
	}`))
	must(t, err)
	if want := `{"deny": "Zoë may claim at most 10 bytes"}`; !rawInput(got).term().Equal(rawInput(want).term()) {
		t.Errorf("got %s, want %s", got, want)
	}
}

// soak takes one instance down every path in turn. A leak of a byte a call would add a page.
func soak(t *testing.T, program guest.Program, memory func() int64) {
	const calls, warm = 100_000, 1000
	paths := []struct {
		input rawInput
		want  string
	}{
		{`{"claim":{"requestBytes":1},"namespace":{"annotations":{"é/😀":"a"}}}`, "owner=a"},
		{rawInput(`{"claim":{"requestBytes":11},"namespace":{"annotations":{"é/😀":"` + strings.Repeat("b", 2000) + `"}}}`), "b may claim"},
		{`{"claim":{"requestBytes":1},"namespace":{"annotations":{"é/😀":""}}}`, "owner is empty"},
		{`{"claim":{"requestBytes":1},"namespace":{"annotations":{}}}`, "null"},
	}
	var early int64
	for i := range calls {
		path := paths[i%len(paths)]
		if got, err := program.Decide(t.Context(), path.input); err != nil || !strings.Contains(got, path.want) {
			t.Fatalf("call %d: got %s, %v", i, got, err)
		}
		if i == warm {
			early = memory()
		}
	}
	if t.Logf("%d KiB after %d calls, and %d after %d", early>>10, warm, memory()>>10, calls); early == 0 || memory() != early {
		t.Error("the guest's memory changed")
	}
}

func TestLanguagesTheFirstABIsGuestStillRuns(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "wat2wasm",
		"../../../test/fixtures/v1/guest.wat", "-o", dir+"/guest.wasm").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	write(t, dir, "tests.yaml", "- answer: {reclaimPolicy: Retain}\n- {settings: {a: 1}, error: true}")
	if out, err := run(t, "test", dir); err != nil || !strings.Contains(out, "2 passed") {
		t.Errorf("%v\n%s", err, out)
	}
}
