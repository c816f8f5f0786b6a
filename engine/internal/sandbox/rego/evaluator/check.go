package evaluator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// Rego treats a misspelt name as undefined, and an undefined answer abstains.
// These checks turn each such mistake into a load error.

func packageName(m *ast.Module) string { return strings.TrimPrefix(m.Package.Path.String(), "data.") }

// answerRules finds the definitions of the rule that the host queries.
func answerRules(modules map[string]*ast.Module, point string) ([]*ast.Rule, error) {
	var rules []*ast.Rule
	var main *ast.Module
	var packages, others []string
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		m := modules[name]
		pkg := packageName(m)
		if pkg == "settings" || strings.HasPrefix(pkg, "settings.") {
			return nil, fmt.Errorf("%s: package %s would hide data.settings; rename it", place(m.Package.Location), pkg)
		}
		packages = append(packages, pkg)
		if pkg != point {
			continue
		}
		main = m
		for _, rule := range m.Rules {
			if head := ruleName(rule); head != "answer" {
				others = append(others, head)
			} else if len(rule.Head.Args) > 0 {
				return nil, fmt.Errorf("%s: answer must be a rule, not a function", place(rule.Location))
			} else {
				rules = append(rules, rule)
			}
		}
	}
	switch {
	case main == nil:
		names := slices.Sorted(maps.Keys(modules))
		closest, _ := suggest.Closest(point, packages)
		m := modules[names[max(0, slices.Index(packages, closest))]]
		return nil, fmt.Errorf("%s: the package is %s, but the module is for %s; one file must begin with: package %[3]s",
			place(m.Package.Location), packageName(m), point)
	case len(rules) == 0:
		hint := ""
		if typo, ok := suggest.Closest("answer", others); ok {
			hint = "; is " + typo + " meant to be it?"
		}
		return nil, fmt.Errorf("%s: package %s has no rule named answer%s", place(main.Package.Location), point, hint)
	}
	return rules, nil
}

// checkAnswer refuses the unknown fields that the answer's type shows. Those
// that it cannot show are caught at each decision.
func checkAnswer(compiler *ast.Compiler, answer ast.Ref, rules []*ast.Rule, fields []string) error {
	for _, key := range staticKeys(compiler.TypeEnv.GetByRef(answer)) {
		if key == "error" || slices.Contains(fields, key) {
			continue
		}
		location := rules[0].Location
		for _, rule := range rules {
			ast.WalkTerms(rule, func(t *ast.Term) bool {
				if text(t) == key && t.Location != nil {
					location = t.Location
				}
				return false
			})
		}
		return errors.New(place(location) + ": answer." + key + " does not exist; " + suggest.Hint(key, fields))
	}
	return nil
}

func staticKeys(t types.Type) (keys []string) {
	switch t := t.(type) {
	case *types.Object:
		for _, key := range t.Keys() {
			keys = append(keys, fmt.Sprint(key))
		}
	case types.Any:
		for _, alternative := range t {
			keys = append(keys, staticKeys(alternative)...)
		}
	}
	return keys
}
