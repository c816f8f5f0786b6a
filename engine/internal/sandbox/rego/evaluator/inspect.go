package evaluator

import (
	"context"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Inspection is a module that is run for its author: to test it, to trace it, or to measure its coverage.
type Inspection struct {
	Files map[string]string
	// Point is empty for a library, which has only tests.
	Point string
	// Settings is JSON.
	Settings string
	Cases    []Case
	// Timeout is for each case and each test.
	Timeout time.Duration
}

// Case is an input, with the settings to use for it if not the module's own. Both are JSON.
type Case struct{ Input, Settings string }

// compile returns the module's code, and its rules as they were written.
func (in Inspection) compile() (*Code, map[string]*ast.Module, error) {
	code, err := Compile(in.Files, Contract{Point: in.Point, Unchecked: true})
	if err != nil {
		return nil, nil, err
	}
	written, err := parseAll(in.Files, capabilities())
	return code, written, err
}

func (in Inspection) configure(ctx context.Context, code *Code, c Case) (*Program, error) {
	if c.Settings != "" {
		return code.Configure(ctx, c.Settings)
	}
	return code.Configure(ctx, in.Settings)
}

// position identifies a rule both before and after it is compiled.
type position struct {
	file     string
	row, col int
}

func positionOf(rule *ast.Rule) position {
	return position{rule.Location.File, rule.Location.Row, rule.Location.Col}
}

// reachable returns the rules that were compiled.
func (c *Code) reachable() map[position]bool {
	rules := map[position]bool{}
	for _, module := range c.compiler.Modules {
		for _, rule := range module.Rules {
			rules[positionOf(rule)] = true
		}
	}
	return rules
}
