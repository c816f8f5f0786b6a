package rego

import (
	"fmt"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/utils/lru"
)

func TestAMemoKeepsOnlySoMuch(t *testing.T) {
	for name, c := range map[string]struct {
		input, answer, others int
		kept                  bool
	}{
		"all at its limit": {memoKey - len(`""`), memoAnswer, memoEntries - 1, true},
		"a larger input":   {input: memoKey},
		"a larger answer":  {answer: memoAnswer + 1},
		"more questions":   {others: memoEntries},
	} {
		m, evaluated := memo{&reads{whole: true}, lru.New(memoEntries)}, false
		ask := func(input string) {
			evaluated = false
			_, _ = m.getOrEvaluate(ast.StringTerm(input), func() (string, error) { evaluated = true; return strings.Repeat("x", c.answer), nil })
		}
		ask(strings.Repeat("x", c.input))
		for i := range c.others {
			ask(fmt.Sprint(i))
		}
		if ask(strings.Repeat("x", c.input)); evaluated == c.kept {
			t.Errorf("%s: evaluated again: %v", name, evaluated)
		}
	}
}
