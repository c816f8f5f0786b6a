package evaluator

import (
	"context"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
)

// FileCoverage says which lines of a file the tests ran.
type FileCoverage struct {
	File string `json:"file"`
	// Lines counts those that begin a rule or an expression.
	Lines int `json:"lines"`
	// Missed lists those with an expression that never ran, or a rule that never gave a value.
	Missed []int `json:"missed"`
}

// Cover runs the cases and the tests in Rego. It counts only the rules that the answer can reach.
func (in Inspection) Cover(ctx context.Context) (files []FileCoverage, _ error) {
	code, written, err := in.compile()
	if err != nil {
		return nil, err
	}
	coverage := cover.New()
	for _, c := range in.Cases {
		program, err := in.configure(ctx, code, c)
		if err != nil {
			return nil, err
		}
		// A case may expect an error.
		_, _ = program.evaluate(ctx, program.silentQuery(coverage), c.Input, in.Timeout)
	}
	if _, err := in.test(ctx, coverage); err != nil {
		return nil, err
	}

	reachable := code.reachable()
	for _, module := range written {
		module.Rules = slices.DeleteFunc(module.Rules, func(rule *ast.Rule) bool { return !reachable[positionOf(rule)] })
	}
	report := coverage.Report(written)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if len(written[name].Rules) == 0 {
			continue
		}
		missed := []int{}
		for _, gap := range report.Files[name].NotCovered {
			missed = append(missed, gap.Start.Row)
		}
		slices.Sort(missed)
		files = append(files, FileCoverage{File: name, Lines: countLines(written[name]), Missed: slices.Compact(missed)})
	}
	return files, nil
}

func countLines(module *ast.Module) int {
	rows := map[int]bool{}
	ast.WalkNodes(module, func(node ast.Node) bool {
		switch node.(type) {
		case *ast.Head, *ast.Expr:
			if at := node.Loc(); at != nil {
				rows[at.Row] = true
			}
		}
		return false
	})
	return len(rows)
}
