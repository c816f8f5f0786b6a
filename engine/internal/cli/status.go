package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/policy/source"
	"github.com/trimtab/trimtab/engine/internal/registry"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "List the modules in the cluster, with their states and revisions",
		Example: "  engine status\n  engine status storage-tiers -o json",
		Args:    cobra.MaximumNArgs(1),
	}
	target, output := clusterFlags(cmd.Flags()), formatFlag(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := target.client()
		if err != nil {
			return err
		}
		modules, err := registry.List(cmd.Context(), client, target.namespace.String())
		if err != nil {
			return err
		}
		if len(args) == 1 {
			if modules = slices.DeleteFunc(modules, func(m registry.Listed) bool { return m.Name != args[0] }); len(modules) == 0 {
				if fix := registry.Unlabelled(cmd.Context(), client, target.namespace.String(), args[0]); fix != "" {
					return fmt.Errorf("ConfigMap %s lacks its label; run %s", args[0], fix)
				}
				return fmt.Errorf("no module %s in namespace %s", args[0], target.namespace)
			}
		}
		warnIfNoEngine(cmd, client, target.namespace.String())
		switch {
		case *output != "":
			return output.print(cmd.OutOrStdout(), modules)
		case len(modules) == 0:
			cmd.PrintErrf("no modules in namespace %s\n", target.namespace)
			return nil
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		_, _ = fmt.Fprintln(table, "NAME\tPOINT\tSTATE\tACTIVE\tOBSERVED\tMESSAGE")
		for _, m := range modules {
			if m.ConfigMap != m.Name {
				m.Name += " (" + m.ConfigMap + ")"
			}
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", m.Name, m.Point, m.State,
				cmp.Or(source.Short(m.Active), "-"), cmp.Or(source.Short(m.Observed), "-"), strings.Join(strings.Fields(m.Message), " "))
		}
		return table.Flush()
	}
	return cmd
}
