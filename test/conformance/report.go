package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
)

// result is one test's entry in Ginkgo's JSON report.
type result struct {
	ContainerHierarchyTexts []string
	LeafNodeText            string
	State                   string
	Failure                 struct{ Message string } // also says why a test skipped itself
}

// readResults returns the results by the tests' names.
func readResults(path string) (map[string]result, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var suites []struct{ SpecReports []result }
	if err := json.Unmarshal(text, &suites); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	results := map[string]result{}
	for _, suite := range suites {
		for _, r := range suite.SpecReports {
			results[strings.Join(append(r.ContainerHierarchyTexts, r.LeafNodeText), " ")] = r
		}
	}
	return results, nil
}

// report prints a row for each area. It fails unless every selected test passed, so a test that skips itself is a failure.
func report(w io.Writer, s selection, results map[string]result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CONTROLLER\tPASSED\tOF THOSE, CONFORMANCE\tFAILED\tLEFT OUT")
	for _, a := range s.areas {
		printRow(table, a.controller, a.has, s, results)
	}
	printRow(table, "all", func(string) bool { return true }, s, results)
	problems := []error{table.Flush()}

	for _, name := range s.run {
		r := results[name]
		if r.State != "passed" {
			reason, _, _ := strings.Cut(r.Failure.Message, "\n")
			problems = append(problems, fmt.Errorf("%s: %s\n    %s", cmp.Or(r.State, "no result"), name, reason))
		}
	}
	return errors.Join(problems...)
}

func printRow(w io.Writer, label string, inRow func(test string) bool, s selection, results map[string]result) {
	var passed, conformance, failed, leftOut int
	for _, name := range s.run {
		if !inRow(name) {
			continue
		}
		if results[name].State != "passed" {
			failed++
			continue
		}
		passed++
		if strings.Contains(name, "[Conformance]") {
			conformance++
		}
	}
	for _, name := range s.leftOut {
		if inRow(name) {
			leftOut++
		}
	}
	fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\n", label, passed, conformance, failed, leftOut)
}
