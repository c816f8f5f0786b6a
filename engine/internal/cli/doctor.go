package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/doctor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster before or after installing, and say how to mend what is wrong",
		Long: `Check a cluster before or after installing, and say how to mend what is wrong.
It checks the server's version, the engine's pods and permissions, whether the
API server reaches the webhook, the CRDs, stock controllers that are left on,
and what removed instances have left. It changes nothing.
The exit status is 1 if it finds a problem.`,
		Example: "  engine doctor\n  engine doctor --replace eviction,cronjob   # before you replace them",
		Args:    cobra.NoArgs,
	}
	target := clusterFlags(cmd.Flags())
	output := formatFlag(cmd, "")
	planned := cmd.Flags().StringSlice("replace", nil, "controllers that you are about to replace, besides those that the engines do")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := app.CheckControllers(*planned); err != nil {
			return fmt.Errorf("--replace knows %w", err)
		}
		host, err := target.host()
		if err != nil {
			return err
		}
		defer host.Close()
		findings, err := doctor.Examine(cmd.Context(), host, *planned)
		if err != nil {
			return err
		}

		if *output == "" {
			printFindings(cmd, findings)
		} else if err := output.print(cmd.OutOrStdout(), findings); err != nil {
			return err
		}
		problems := slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Outcome != doctor.Problem })
		if len(problems) > 0 {
			return negativeResult{fmt.Errorf("problems found: %d", len(problems))}
		}
		return nil
	}
	return cmd
}

// printFindings puts the commands after the table, and does not indent them, so that one of several lines can be pasted.
func printFindings(cmd *cobra.Command, findings []doctor.Finding) {
	t := newTable(cmd, "CHECK", "RESULT", "MESSAGE")
	var fixes []string
	for _, f := range findings {
		result := string(f.Outcome)
		if f.Fix != "" {
			fixes = append(fixes, f.Fix)
			result = fmt.Sprint(result, " ", len(fixes))
		}
		t.row(f.Check, result, f.Message)
	}
	t.flush()
	for i, fix := range fixes {
		cmd.Printf("\n# To mend problem %d:\n%s\n", i+1, strings.TrimSpace(fix))
	}
}

func crdsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print this release's CustomResourceDefinitions, which helm upgrade does not apply",
		Example: "  engine crds | kubectl apply --server-side --force-conflicts -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			manifests, err := doctor.Definitions()
			for _, manifest := range manifests {
				cmd.Printf("---\n%s", manifest)
			}
			return err
		},
	}
}
