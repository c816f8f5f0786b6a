package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

type testReport struct {
	Module   string       `json:"module"`
	Point    string       `json:"point"`
	Revision string       `json:"revision"`
	Passed   int          `json:"passed"`
	Failed   int          `json:"failed"`
	Cases    []caseReport `json:"cases"`
	Warnings []string     `json:"warnings,omitempty"`
}

type caseReport struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	Error   string  `json:"error,omitempty"`
}

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test DIR",
		Short:   "Load a module as the server would, and run its tests.yaml",
		Example: "  engine test policies/storage-tiers",
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	output := formatFlag(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.load(cmd, args[0], func(module *decision.Module, src *artifact.Source) error {
			results, err := module.Tests(cmd.Context(), src)
			if err != nil {
				return err
			}
			report := testReport{Module: module.Name, Point: module.Point, Revision: module.Revision, Cases: []caseReport{}, Warnings: src.Warnings}
			for result := range results {
				if err := cmd.Context().Err(); err != nil {
					return err
				}
				report.add(result)
				if *output == "" {
					printCase(cmd, result)
				}
			}
			if *output == "" {
				cmd.Println(report.summary())
			} else if err := output.print(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			if report.Failed > 0 {
				return negativeResult{fmt.Errorf("%d of %d tests failed", report.Failed, len(report.Cases))}
			}
			return nil
		})
	}
	return cmd
}

func (r *testReport) add(result decision.TestResult) {
	c := caseReport{Name: result.Name, Seconds: result.Took.Seconds()}
	if result.Err != nil {
		c.Error = result.Err.Error()
		r.Failed++
	} else {
		r.Passed++
	}
	r.Cases = append(r.Cases, c)
}

func (r *testReport) summary() string {
	subject := fmt.Sprintf("%s@%s on %s", r.Module, artifact.Short(r.Revision), r.Point)
	if len(r.Cases) == 0 {
		return subject + ": loads, and has no tests; put some in tests.yaml"
	}
	return fmt.Sprintf("%s: %d passed, %d failed", subject, r.Passed, r.Failed)
}

func printCase(cmd *cobra.Command, result decision.TestResult) {
	took := result.Took.Round(time.Microsecond)
	if result.Err == nil {
		cmd.Printf("ok    %9s  %s\n", took, result.Name)
		return
	}
	text := result.Err.Error()
	if fields, wrong := errors.AsType[decision.Mismatch](result.Err); wrong {
		text = strings.TrimSuffix(text, " "+fields.Error()) + "\n  " + strings.Join(fields, "\n  ")
	}
	cmd.Printf("FAIL  %9s  %s\n      %s\n", took, result.Name, strings.ReplaceAll(text, "\n", "\n      "))
}
