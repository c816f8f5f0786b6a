package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/decision"
)

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test DIR",
		Short: "Load modules as the server would, and run their tests",
		Long: `Load modules as the server would, and run their tests: the cases in
tests.yaml, and the rules named test_* in _test.rego files.
DIR is a module's folder, or a repository with modules at any depth. Then the
scenarios in its scenarios.yaml run too, on all its modules together.`,
		Example: "  engine test policies/storage-tiers\n  engine test . -o junit > report.xml",
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	output := formatFlagWith(cmd, asJUnit)
	coverage := cmd.Flags().Bool("coverage", false, "also list the lines of Rego that no test runs")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		w, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		defer w.close()
		if err := w.checkPublished(); err != nil {
			cmd.PrintErrln("warning:", err)
		}
		report, err := w.test(cmd.Context())
		if *coverage && err == nil {
			err = w.addCoverage(cmd.Context(), report)
		}

		var printErr error
		switch {
		case *output == asJUnit:
			printErr = printJUnit(cmd.OutOrStdout(), report)
		case w.isRepository() && *output == "":
			printRepositoryTests(cmd, report)
		case w.isRepository():
			printErr = output.print(cmd.OutOrStdout(), report)
		case err != nil:
		case *output == "":
			printModuleTests(cmd, report.Modules[0])
		default:
			printErr = output.print(cmd.OutOrStdout(), report.Modules[0])
		}
		if err := errors.Join(err, printErr); err != nil || report.Failed == 0 {
			return err
		}
		return negativeResult{fmt.Errorf("%d of %d tests failed", report.Failed, report.Passed+report.Failed)}
	}
	return cmd
}

func printModuleTests(cmd *cobra.Command, report testReport) {
	for _, c := range report.Cases {
		printCase(cmd, c.result)
	}
	cmd.Println(report.summary())
	printCoverage(cmd, report.Coverage)
}

func printCoverage(cmd *cobra.Command, files []decision.FileCoverage) {
	for _, f := range files {
		line := fmt.Sprintf("  %s: the tests cover %d of %d lines", f.File, f.Lines-len(f.Missed), f.Lines)
		separator := "; not "
		for _, row := range f.Missed {
			line += separator + strconv.Itoa(row)
			separator = ", "
		}
		cmd.Println(line)
	}
}

// printRepositoryTests lists only the modules' cases that fail, since there may be hundreds.
func printRepositoryTests(cmd *cobra.Command, report repositoryReport) {
	for _, m := range report.Modules {
		for _, c := range m.Cases {
			if c.Error != "" {
				printCase(cmd, c.result)
			}
		}
		cmd.Println(m.summary())
		printCoverage(cmd, m.Coverage)
	}
	for _, c := range slices.Concat(report.Libraries, report.Scenarios) {
		printCase(cmd, c.result)
	}
	cmd.Printf("%s and %s: %d passed, %d failed\n",
		countOf(len(report.Modules), "module"), countOf(len(report.Scenarios), "scenario"), report.Passed, report.Failed)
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
