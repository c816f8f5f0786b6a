package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Serve a module's previous revision until its text next changes",
		Long: `Serve a module's previous revision until its text next changes.

The ConfigMap is not edited, so a GitOps tool finds nothing to undo. Each
rollback goes one revision further; engine status NAME lists them.`,
		Example: "  engine rollback storage-tiers\n  engine rollback storage-tiers --to 3fa9\n  engine rollback storage-tiers --undo",
		Args:    oneModule,
	}
	d := deliveryFlags(cmd)
	to := cmd.Flags().String("to", "", "the start of the `revision` to serve")
	undo := cmd.Flags().Bool("undo", false, "serve the ConfigMap's text again")
	cmd.MarkFlagsMutuallyExclusive("to", "undo")
	cmd.ValidArgsFunction = d.completeModules
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		moduleStore, err := d.store()
		if err != nil {
			return err
		}
		var revision string
		if *undo {
			err = moduleStore.UndoRollback(cmd.Context(), args[0])
		} else {
			revision, err = moduleStore.Rollback(cmd.Context(), args[0], *to)
		}
		if err != nil {
			return err
		}
		liveEngines(cmd, moduleStore)
		m, err := d.awaitModule(cmd, moduleStore, args[0], func(m store.Listed) bool {
			return m.State != status.Pending && (m.State == status.RolledBack) != *undo && (*undo || m.Active == revision)
		})
		if err != nil {
			return fmt.Errorf("the change is stored, but %s is %s after %s: %w", args[0], m.State, d.timeout, err)
		}
		if *d.output != "" {
			return d.output.print(cmd.OutOrStdout(), m)
		}
		cmd.Printf("%s is %s; revision %s serves\n", m.Name, m.State, artifact.Short(m.Active))
		return nil
	}
	return cmd
}

func (d *delivery) awaitModule(
	cmd *cobra.Command, moduleStore store.Store, name string, done func(store.Listed) bool,
) (last store.Listed, err error) {
	err = wait.PollUntilContextTimeout(cmd.Context(), 100*time.Millisecond, d.timeout, true, func(ctx context.Context) (bool, error) {
		all, err := moduleStore.List(ctx)
		if err == nil {
			all, err = named(cmd, moduleStore, all, name)
		}
		if err != nil {
			return false, err
		}
		last = all[0]
		return !d.wait || done(last), nil
	})
	return last, err
}
