package cli

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// newJUnitProblem returns nil for an empty text.
func newJUnitProblem(text string) *junitProblem {
	if text == "" {
		return nil
	}
	headline, _, _ := strings.Cut(text, "\n")
	return &junitProblem{Message: headline, Text: text}
}

// printJUnit prints a suite for each module, the libraries and the scenarios. What could not be run is a case with an error.
func printJUnit(w io.Writer, report repositoryReport) error {
	var all junitSuites
	add := func(name string, cases []caseReport, problem string) {
		suite := junitSuite{Name: name}
		for _, c := range cases {
			seconds := fmt.Sprintf("%.6f", c.Seconds)
			suite.Cases = append(suite.Cases, junitCase{Name: c.Name, Class: name, Seconds: seconds, Failure: newJUnitProblem(c.Error)})
		}
		if problem != "" {
			suite.Cases = append(suite.Cases, junitCase{Name: "it loads", Class: name, Seconds: "0", Error: newJUnitProblem(problem)})
			suite.Errors = 1
		}
		suite.Tests = len(suite.Cases)
		_, suite.Failures = tally(cases)

		all.Suites = append(all.Suites, suite)
		all.Tests += suite.Tests
		all.Failures += suite.Failures
		all.Errors += suite.Errors
	}
	for _, m := range report.Modules {
		add(m.Module, m.Cases, m.Error)
	}
	if len(report.Libraries) > 0 {
		add("libraries", report.Libraries, "")
	}
	if len(report.Scenarios) > 0 || report.Error != "" {
		add("scenarios", report.Scenarios, report.Error)
	}

	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
