// Package suggest finds what a misspelt name was meant to be.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint returns the tail of an error message: the known name closest to name or,
// if none is close, all of them.
func Hint(name string, known []string) string {
	if best, ok := Closest(name, known); ok {
		return "did you mean " + best + "?"
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "there are: " + strings.Join(known, ", ")
}

// Closest returns the known name that is within a few edits of name, in any letter case.
func Closest(name string, known []string) (string, bool) {
	const longest = 256 // the distance takes quadratic time
	if len(name) > longest {
		return "", false
	}
	best, least := "", max(2, len(name)/4)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}
