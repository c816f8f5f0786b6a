package main

import (
	"fmt"
	"slices"
	"strings"
)

// The manual's list is the only one, so that it cannot differ from what runs.
const (
	leftOutPage    = "docs/conformance.md"
	leftOutHeading = "## What is left out"
)

// parseLeftOut returns the names in the page's section of left-out tests.
// Each name is a list item in backquotes, under a subheading that gives the reason.
func parseLeftOut(page string) (names []string, err error) {
	_, section, found := strings.Cut(page, "\n"+leftOutHeading+"\n")
	if !found {
		return nil, fmt.Errorf("%s has no heading %q", leftOutPage, leftOutHeading)
	}
	section, _, _ = strings.Cut(section, "\n## ")

	hasReason := false
	for line := range strings.SplitSeq(section, "\n") {
		if strings.HasPrefix(line, "### ") {
			hasReason = true
		}
		item, isItem := strings.CutPrefix(line, "- ")
		if !isItem {
			continue
		}
		name := strings.Trim(item, "`")
		switch {
		case item != "`"+name+"`":
			return nil, fmt.Errorf("%s: %q is not a test's name in backquotes", leftOutPage, line)
		case !hasReason:
			return nil, fmt.Errorf("%s: %q has no reason; put it under a subheading that gives one", leftOutPage, name)
		case slices.Contains(names, name):
			return nil, fmt.Errorf("%s: %q is listed twice", leftOutPage, name)
		}
		names = append(names, name)
	}
	return names, nil
}
