package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "eval DIR --input FILE",
		Short:   "Print a module's answer to one input, before guards",
		Example: `  echo '{"namespace": {"labels": {"tier": "gold"}}}' | engine eval policies/storage-tiers --input -`,
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	output := formatFlag(cmd, asJSON)
	file := cmd.Flags().String("input", "", "the input, as a JSON or YAML `file`; - is standard input")
	explain := cmd.Flags().Bool("explain", false, "for Rego: also show where each rule stopped, on standard error")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *file == "" {
			return errors.New("give --input: a JSON or YAML file, or - for standard input")
		}
		text, err := readText(*file, cmd)
		if err != nil {
			return err
		}
		// A command that failed earlier in a pipe must not look like a module that abstains.
		if len(bytes.TrimSpace(text)) == 0 {
			return fmt.Errorf("--input %s is empty; write {} for an input with no fields", *file)
		}
		input, err := artifact.ParseYAML(*file, text)
		if err != nil {
			return err
		}
		w, m, err := flags.openOne(cmd, args[0])
		if err != nil {
			return err
		}
		defer w.close()
		if *explain {
			lines, err := m.loaded.Explain(cmd.Context(), input)
			if err != nil {
				return err
			}
			cmd.PrintErrln(strings.Join(lines, "\n"))
		}
		answer, err := m.loaded.Eval(cmd.Context(), input)
		if decision.Held(err) {
			return negativeResult{err}
		}
		if err != nil {
			return err
		}
		return output.print(cmd.OutOrStdout(), json.RawMessage(answer))
	}
	return cmd
}
