// Package points holds the host's side of each point's contract. hack/gen
// writes all of it but the helpers in this file.
package points

import (
	"maps"
	"slices"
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
