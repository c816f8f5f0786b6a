// Package points holds the host's side of each point's contract. hack/gen
// writes all of it but the helpers in this file.
package points

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// unite returns first, and then what only later has. Like fill, it returns nil
// for nothing: where answers add up, an empty one says no more than an absent one.
func unite(first, later []string) []string {
	if len(first) == 0 || len(later) == 0 {
		return slices.Concat(first, later)
	}
	seen := make(map[string]bool, len(first))
	return slices.DeleteFunc(slices.Concat(first, later), func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

// fill returns later with first set over it.
func fill[T any](first, later map[string]T) map[string]T {
	switch {
	case len(first)+len(later) == 0:
		return nil
	case len(first) == 0:
		return later
	}
	merged := make(map[string]T, len(first)+len(later))
	maps.Copy(merged, later)
	maps.Copy(merged, first)
	return merged
}

func termText(s string) *ast.Term { return ast.InternedTerm(s) }
func termInt(n int64) *ast.Term   { return ast.InternedTerm(n) }

func termList[T any](items []T, term func(T) *ast.Term) *ast.Term {
	if len(items) == 0 {
		return ast.InternedEmptyArray
	}
	terms := make([]*ast.Term, len(items))
	for i, item := range items {
		terms[i] = term(item)
	}
	return ast.ArrayTerm(terms...)
}

func termMap[T any](m map[string]T, term func(T) *ast.Term) *ast.Term {
	if len(m) == 0 {
		return ast.InternedEmptyObject
	}
	items := make([][2]*ast.Term, 0, len(m))
	for key, value := range m {
		items = append(items, [2]*ast.Term{termText(key), term(value)})
	}
	return ast.ObjectTerm(items...)
}

// termFloat avoids exponents, so that a whole number is one to every built-in.
func termFloat(f float64) *ast.Term {
	return ast.NumberTerm(json.Number(strconv.FormatFloat(f, 'f', -1, 64)))
}

func termBool(b bool) *ast.Term { return ast.InternedTerm(b) }
