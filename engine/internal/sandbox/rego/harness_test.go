package rego_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/rego"
	"github.com/trimtab/trimtab/sdk"
)

// header puts what follows it on line 2.
const header = "package storage.provision\n"

// patient is a timeout that a busy machine does not reach.
const patient = time.Minute

// claim is an input for 1 KiB, with one label.
type claim struct{}

func (claim) AppendJSON(b []byte) []byte {
	return points.StorageProvision().AppendInput(b, sdk.StorageProvisionInput{
		Claim: sdk.Claim{Meta: sdk.Meta{Name: "data", Labels: map[string]string{"app": "web"}}, RequestBytes: 1024},
	})
}

func newRuntime(t testing.TB, timeout time.Duration) *rego.Runtime {
	r := rego.NewRuntime(timeout)
	t.Cleanup(r.Close)
	return r
}

func compile(t testing.TB, r *rego.Runtime, files map[string]string) (*rego.Code, error) {
	terms := points.StorageProvision().Terms
	return r.Compile(t.Context(), files, rego.Contract{
		Point:        terms.Point,
		InputSchema:  terms.InputSchema,
		AnswerFields: strings.Fields(terms.AnswerFields),
		Settings:     `{"tier": "gold", "rules": [{"name": "a"}]}`,
	})
}

func quiet() guest.Hooks {
	return guest.Hooks{Print: func(string) {}}
}

func start(t testing.TB, rules string, timeout time.Duration, hooks guest.Hooks) guest.Program {
	t.Helper()
	return startIn(t, newRuntime(t, timeout), rules, hooks)
}

func startIn(t testing.TB, r *rego.Runtime, rules string, hooks guest.Hooks) guest.Program {
	t.Helper()
	code, err := compile(t, r, map[string]string{"p.rego": header + rules})
	if err != nil {
		t.Fatal(err)
	}
	program, err := code.Configure(t.Context(), `{"size": 9007199254740993, "names": ["b", "a"]}`, hooks)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(program.Close)
	return program
}

// wantError checks the first line, which is all that a status or an Event shows.
func wantError(t testing.TB, err error, place, cause string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", cause)
	}
	if line, _, _ := strings.Cut(err.Error(), "\n"); !strings.HasPrefix(line, place) || !strings.Contains(line, cause) {
		t.Fatalf("got %.500q; want %q and %q", err, place, cause)
	}
}
