package main

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyTheLeftOutSectionIsRead(t *testing.T) {
	const page = "\n- `before`\n\n## What is left out\n\n### A reason\n\nMore about it.\n\n- `one`\n- `two `\n\n## Next\n\n- `after`\n"
	got, err := parseLeftOut(page)
	if want := []string{"one", "two "}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAFaultyLeftOutListIsRefused(t *testing.T) {
	for page, want := range map[string]string{
		"\n## Omitted\n":                                          "has no heading",
		"\n## What is left out\n- `one`\n":                        "has no reason",
		"\n## What is left out\n### A reason\n- one\n":            "in backquotes",
		"\n## What is left out\n### A reason\n- `one`\n- `one`\n": "listed twice",
	} {
		_, err := parseLeftOut(page)
		wantError(t, err, want)
	}
}

// CI does not run make conformance, so an edit that breaks the page would otherwise go unseen.
func TestTheManualLeavesOutOnlyTestsOfTheAreas(t *testing.T) {
	page, err := os.ReadFile("../../" + leftOutPage)
	if err != nil {
		t.Fatal(err)
	}
	names, err := parseLeftOut(string(page))
	if err != nil || len(names) == 0 {
		t.Fatalf("got %d names, %v", len(names), err)
	}
	for _, name := range names {
		if !slices.ContainsFunc(areas(), func(a area) bool { return a.has(name) }) {
			t.Errorf("%q is in no area", name)
		}
	}
}
