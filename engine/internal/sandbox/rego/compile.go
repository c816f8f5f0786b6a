// Package rego runs Rego modules on OPA, checked against a point's contract.
package rego

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Contract is what a module is checked against.
type Contract struct {
	Point        string
	InputSchema  string
	AnswerFields []string
	// Unchecked leaves out the checks for an author's mistakes. What a module may do stays bounded.
	Unchecked bool
}

// Code is a compiled module.
type Code struct {
	compiler *ast.Compiler
	query    ast.Body
	builtins map[string]*topdown.Builtin
	reads    *reads
	timeout  time.Duration
	// file is where the rule is, for errors that have no place of their own.
	file string
}

const resultVar = ast.Var("result")

// Compile prepares files, by name. Each decision may take timeout.
func Compile(files map[string]string, contract Contract, timeout time.Duration) (*Code, error) {
	caps := capabilities()
	modules := map[string]*ast.Module{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		module, err := parse(name, files[name], caps)
		if err != nil {
			return nil, err
		}
		modules[name] = module
	}
	rules, err := answerRules(modules, contract.Point)
	if err != nil {
		return nil, err
	}
	var schema any
	if err := json.Unmarshal([]byte(contract.InputSchema), &schema); err != nil {
		return nil, fmt.Errorf("the input schema of %s: %w", contract.Point, err)
	}
	schemas := ast.NewSchemaSet()
	if !contract.Unchecked {
		schemas.Put(ast.SchemaRootRef, schema)
	}
	compiler := ast.NewCompiler().WithCapabilities(caps).WithSchemas(schemas).WithEnablePrintStatements(true)
	compiler.Compile(modules)
	if compiler.Failed() {
		return nil, explain(compiler.Errors, compiler)
	}
	answer := ast.MustParseRef("data." + contract.Point + ".answer")
	err = checkMocks(compiler)
	if !contract.Unchecked {
		err = errors.Join(checkData(compiler), err, checkAnswer(compiler, answer, rules, contract.AnswerFields))
	}
	if err != nil {
		return nil, err
	}
	query, err := compiler.QueryCompiler().Compile(ast.NewBody(ast.Equality.Expr(ast.NewTerm(answer), ast.NewTerm(resultVar))))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place(rules[0].Location), err)
	}
	return &Code{
		compiler: compiler,
		query:    query,
		reads:    readsOf(compiler),
		builtins: meterCalls(compiler),
		timeout:  timeout,
		file:     rules[0].Location.File,
	}, nil
}

// Close implements guest.Code.
func (*Code) Close() {}

func parse(name, source string, caps *ast.Capabilities) (*ast.Module, error) {
	module, err := ast.ParseModuleWithOpts(name, source, ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: caps})
	if err == nil {
		return module, nil
	}
	problems, ok := errors.AsType[ast.Errors](err)
	if single, isSingle := errors.AsType[*ast.Error](err); isSingle && !ok {
		problems, ok = ast.Errors{single}, true
	}
	if !ok || len(problems) == 0 || problems[0].Location == nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if _, err := ast.ParseModuleWithOpts(name, source, ast.ParserOptions{RegoVersion: ast.RegoV0}); err == nil {
		return nil, fmt.Errorf("%s: this is Rego v0 (%s); convert it to v1 with: opa fmt --write --v0-v1 %s",
			place(problems[0].Location), problems[0].Message, name)
	}
	return nil, explain(problems, nil)
}

// Packages lists the packages that files declare. It reads no further than
// those lines, so it also serves for a module that does not compile.
func Packages(files map[string]string) []string {
	var names []string
	for _, source := range files {
		for line := range strings.Lines(source) {
			line, _, _ = strings.Cut(line, "#")
			if words := strings.Fields(line); len(words) >= 2 && words[0] == "package" {
				names = append(names, words[1])
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
