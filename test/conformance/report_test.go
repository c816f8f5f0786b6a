package main

import (
	"io"
	"strings"
	"testing"
)

func TestOnlyAPassCountsAsOne(t *testing.T) {
	selected := selection{run: []string{"CronJob runs"}}
	for state, want := range map[string]string{
		"failed":  "failed: CronJob runs",
		"skipped": "skipped: CronJob runs",
		"":        "no result: CronJob runs",
	} {
		wantError(t, report(io.Discard, selected, map[string]result{"CronJob runs": {State: state}}), want)
	}
}

func TestTheReportCountsByController(t *testing.T) {
	selected := selection{
		areas:   []area{{controller: "cronjob", prefixes: []string{"CronJob "}}},
		run:     []string{"CronJob runs [Conformance]", "CronJob waits", "Namespaces end"},
		leftOut: []string{"CronJob needs two nodes"},
	}
	results := map[string]result{}
	for _, name := range selected.run {
		results[name] = result{State: "passed"}
	}

	var table strings.Builder
	if err := report(&table, selected, results); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(table.String()), " ")
	if !strings.HasSuffix(got, "cronjob 2 1 0 1 all 3 1 0 1") {
		t.Errorf("got\n%s", &table)
	}
}
