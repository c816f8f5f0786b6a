package evaluator

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
)

func TestTheManualListsTheAllowedBuiltins(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/rego.md")
	if err != nil {
		t.Fatal(err)
	}
	_, list, _ := strings.Cut(string(page), "\n## Built-ins\n")
	_, list, _ = strings.Cut(list, "```text\n")
	list, _, _ = strings.Cut(list, "```")
	if diff := cmp.Diff(strings.Fields(allowed), strings.Fields(list)); diff != "" {
		t.Errorf("docs/rego.md differs from builtins.go:\n%s", diff)
	}
}

func TestAllowedBuiltinsExistAndArePure(t *testing.T) {
	names := strings.Fields(allowed)
	for _, name := range names {
		if builtin := ast.BuiltinMap[name]; builtin == nil || builtin.Nondeterministic {
			t.Errorf("OPA has no pure built-in named %s", name)
		}
	}
}
