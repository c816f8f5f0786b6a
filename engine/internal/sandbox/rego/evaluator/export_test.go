package evaluator

import "github.com/open-policy-agent/opa/v1/ast"

// ParseInput is for the external tests, which need the points and so cannot be in this package.
func ParseInput(input string) (*ast.Term, error) { return parseInput(input) }
