package evaluator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

func place(l *ast.Location) string {
	if l == nil {
		return "rego"
	}
	return fmt.Sprintf("%s:%d", l.File, l.Row)
}

// explain rewords OPA's errors, one a line. compiler is nil for parse errors.
func explain(problems ast.Errors, compiler *ast.Compiler) error {
	var lines []string
	for _, problem := range problems {
		lines = append(lines, place(problem.Location)+": "+reword(problem, compiler))
	}
	return errors.New(strings.Join(slices.Compact(lines), "\n"))
}

func reword(problem *ast.Error, compiler *ast.Compiler) string {
	if name, ok := strings.CutPrefix(problem.Message, "undefined function "); ok {
		if ast.BuiltinMap[name] != nil {
			return "the built-in function " + name + " is not allowed in a module; docs/rego.md lists those that are"
		}
		if meant, ok := suggest.Closest(name, strings.Fields(allowed)); ok {
			return problem.Message + "; did you mean " + meant + "?"
		}
	}
	switch detail := problem.Details.(type) {
	case *ast.RefErrInvalidDetail:
		if len(detail.OneOf) > 0 && detail.Pos < len(detail.Ref) {
			var known []string
			for _, value := range detail.OneOf {
				known = append(known, text(ast.NewTerm(value)))
			}
			return asWritten(detail.Ref[:detail.Pos+1], compiler) + " does not exist; " + suggest.Hint(text(detail.Ref[detail.Pos]), known)
		}
	case *ast.ArgErrDetail, *ast.UnificationErrDetail:
		return problem.Message + " (" + strings.Join(strings.Fields(strings.Join(detail.Lines(), "; ")), " ") + ")"
	}
	if problem.Code == ast.ParseErr {
		return "syntax error: " + problem.Message
	}
	// A status shows only an error's first line, and OPA lists conflicting rules on lines of their own.
	return strings.Join(strings.Fields(problem.Message), " ")
}

// asWritten undoes the compiler's renaming of the variable that ref begins with.
func asWritten(ref ast.Ref, compiler *ast.Compiler) string {
	if head, ok := ref[0].Value.(ast.Var); ok && compiler != nil {
		if original, ok := compiler.RewrittenVars[head]; ok {
			ref = append(ast.Ref{ast.NewTerm(original)}, ref[1:]...)
		}
	}
	return ref.String()
}

// text returns a string's value, and "" for any other term.
func text(t *ast.Term) string {
	s, _ := t.Value.(ast.String)
	return string(s)
}
