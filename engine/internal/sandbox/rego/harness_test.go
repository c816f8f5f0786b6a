package rego_test

import (
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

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

func (claim) AppendJSON(b []byte) []byte { return b }

func (claim) Term() *ast.Term {
	return points.StorageProvision().InputTerm(sdk.StorageProvisionInput{
		Claim: sdk.Claim{Meta: sdk.Meta{Name: "data", Labels: map[string]string{"app": "web"}}, RequestBytes: 1024},
	})
}

func compile(files map[string]string, timeout time.Duration) (*rego.Code, error) {
	terms := points.StorageProvision().Terms
	return rego.Compile(files, rego.Contract{
		Point:        terms.Point,
		InputSchema:  terms.InputSchema,
		AnswerFields: strings.Fields(terms.AnswerFields),
	}, timeout)
}

func quiet() guest.Hooks {
	return guest.Hooks{Print: func(string) {}, Stuck: func() func() { return func() {} }}
}

func start(t testing.TB, rules string, timeout time.Duration, hooks guest.Hooks) guest.Program {
	t.Helper()
	code, err := compile(map[string]string{"p.rego": header + rules}, timeout)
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
