package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// selection divides the tests of the areas into those that run and those that are left out.
type selection struct {
	areas        []area
	run, leftOut []string
}

// newSelection selects each test that is in an area, matches focus, and is not left out.
// It fails if the areas or the left-out list no longer agree with names, which are all of Kubernetes' tests.
func newSelection(areas []area, names, leftOut []string, focus *regexp.Regexp) (selection, error) {
	var inAreas []string
	var problems []error
	for _, a := range areas {
		for _, prefix := range a.prefixes {
			found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
			if len(found) == 0 {
				problems = append(problems, fmt.Errorf("no test's name starts with %q; update areas.go", prefix))
			}
			inAreas = append(inAreas, found...)
		}
	}
	for _, name := range leftOut {
		if !slices.Contains(inAreas, name) {
			problems = append(problems, fmt.Errorf("%s leaves out %q, but no area has such a test", leftOutPage, name))
		}
	}

	s := selection{areas: areas}
	for _, name := range inAreas {
		if !focus.MatchString(name) {
			continue
		}
		if slices.Contains(leftOut, name) {
			s.leftOut = append(s.leftOut, name)
		} else {
			s.run = append(s.run, name)
		}
	}
	if len(s.run) == 0 {
		problems = append(problems, fmt.Errorf("no test would run; FOCUS is %q", focus))
	}
	return s, errors.Join(problems...)
}
