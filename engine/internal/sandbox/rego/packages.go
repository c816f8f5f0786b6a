package rego

import (
	"slices"
	"strings"
)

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
