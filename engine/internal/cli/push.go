package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

// delivery is the flags of a command that changes which revision serves.
type delivery struct {
	*cluster
	output  *format
	wait    bool
	timeout time.Duration
}

func deliveryFlags(cmd *cobra.Command) *delivery {
	d := &delivery{cluster: clusterFlags(cmd.Flags()), output: formatFlag(cmd, "")}
	cmd.Flags().BoolVar(&d.wait, "wait", true, "wait for the engine's verdict")
	cmd.Flags().DurationVar(&d.timeout, "timeout", time.Minute, "how long to wait")
	return d
}

func pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push DIR",
		Short: "Replace a module in the cluster, and wait until it serves",
		Long: `Replace a module in the cluster, and wait until it serves.

The engine compiles and tests it. If that fails, push fails with the engine's
message, and the last good revision goes on serving.`,
		Example: "  engine push policies/storage-tiers\n  engine push --shadow policies/storage-tiers",
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	d := deliveryFlags(cmd)
	flags.nameFlag(cmd.Flags())
	shadow := cmd.Flags().Bool("shadow", false, "push it as NAME-shadow, which decides nothing and is compared with NAME")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		moduleStore, err := d.store()
		if err != nil {
			return err
		}
		return flags.read(cmd, args[0], func(f folder) (err error) {
			bundle := store.Bundle{Namespace: moduleStore.Namespace, Name: f.Name, Point: f.Point, Source: f.Source}
			if bundle.Point == "" {
				if bundle.Point, err = f.loader.PointOf(cmd.Context(), f.Name, f.Source); err != nil {
					return err
				}
			}
			options, err := f.Source.Options()
			switch {
			case *shadow && (!options.Shadow || cmp.Or(options.Replaces, f.Name) == f.Name):
				if bundle.Source, err = f.Source.WithMode(true, f.Name); err != nil {
					return fmt.Errorf("%s/%w", f.Name, err)
				}
				bundle.Name += "-shadow"
			case err == nil && options.Shadow:
				all, err := moduleStore.List(cmd.Context())
				if err != nil {
					return err
				}
				if _, active := activeNamed(all, f.Name); active {
					return fmt.Errorf("%s is active, and as a shadow it would stop deciding; "+
						"give --shadow to run this beside it, or delete its ConfigMap first", f.Name)
				}
			}
			return d.push(cmd, moduleStore, bundle)
		})
	}
	return cmd
}

func (d *delivery) push(cmd *cobra.Command, moduleStore store.Store, bundle store.Bundle) error {
	written, err := bundle.Push(cmd.Context(), moduleStore.Client)
	if err != nil {
		return fmt.Errorf("push %s: %w", bundle.Name, err)
	}
	outcome := status.Status{State: status.Pending, Observed: bundle.Source.Revision}
	if d.wait {
		ctx, cancel := context.WithTimeout(cmd.Context(), d.timeout)
		defer cancel()
		liveEngines(cmd, moduleStore)
		if outcome, err = bundle.Await(ctx, moduleStore.Client, written); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no verdict after %s: %s", d.timeout, cmp.Or(outcome.Message, "no engine has seen it"))
		}
		if err != nil {
			return fmt.Errorf("%s is stored, but: %w", bundle.Name, err)
		}
	}
	return d.report(cmd, bundle, outcome)
}

func (d *delivery) report(cmd *cobra.Command, bundle store.Bundle, outcome status.Status) error {
	subject := bundle.Name + "@" + artifact.Short(bundle.Source.Revision)
	accepted := outcome.State == status.Active || outcome.State == status.Shadow || outcome.State == status.Pending
	if *d.output != "" {
		if err := d.output.print(cmd.OutOrStdout(), store.Listed{
			Name: bundle.Name, ConfigMap: bundle.Name, Point: bundle.Point,
			State: outcome.State, Observed: outcome.Observed, Active: outcome.Active, Message: outcome.Message,
		}); err != nil {
			return err
		}
	} else if accepted {
		cmd.Printf("%s is %s on %s\n", subject, outcome.State, bundle.Point)
	}
	switch {
	case accepted:
		return nil
	case outcome.Active != "":
		return negativeResult{fmt.Errorf("%s\n%s is %s; revision %s goes on serving",
			outcome.Message, subject, outcome.State, artifact.Short(outcome.Active))}
	}
	return negativeResult{fmt.Errorf("%s\n%s is %s", outcome.Message, subject, outcome.State)}
}
