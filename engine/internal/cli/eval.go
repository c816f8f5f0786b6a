package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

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
		return flags.load(cmd, args[0], func(module *decision.Module, _ *artifact.Source) error {
			answer, err := module.Eval(cmd.Context(), input)
			if decision.Held(err) {
				return negativeResult{err}
			}
			if err != nil {
				return err
			}
			return output.print(cmd.OutOrStdout(), json.RawMessage(answer))
		})
	}
	return cmd
}
