package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachTestOfAnAreaRunsOrIsLeftOut(t *testing.T) {
	names := []string{"CronJob runs", "CronJob needs two nodes", "CronJob is new", "Deployment rolls"}
	got, err := newSelection([]area{{prefixes: []string{"CronJob "}}}, names, []string{"CronJob needs two nodes"}, regexp.MustCompile(""))
	if err != nil {
		t.Fatal(err)
	}
	want := [][]string{{"CronJob runs", "CronJob is new"}, {"CronJob needs two nodes"}}
	if diff := cmp.Diff(want, [][]string{got.run, got.leftOut}); diff != "" {
		t.Errorf("run and left out (-want +got):\n%s", diff)
	}
}

func TestASelectionThatHasDriftedIsRefused(t *testing.T) {
	names := []string{"CronJob runs", "CronJob skips", "Deployment rolls"}
	for _, test := range []struct{ name, prefix, leftOut, focus, want string }{
		{"a left-out test is gone", "CronJob ", "CronJob was renamed", "", `leaves out "CronJob was renamed"`},
		{"a left-out test is in no area", "CronJob ", "Deployment rolls", "", `leaves out "Deployment rolls"`},
		{"an area is gone", "ScheduledJob ", "CronJob skips", "", `no test's name starts with "ScheduledJob "`},
		{"the focus matches only what is left out", "CronJob ", "CronJob skips", "skips", "no test would run"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := newSelection([]area{{prefixes: []string{test.prefix}}}, names, []string{test.leftOut}, regexp.MustCompile(test.focus))
			wantError(t, err, test.want)
		})
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want an error with %s", err, want)
	}
}
