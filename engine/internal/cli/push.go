package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/policy/source"
	"github.com/trimtab/trimtab/engine/internal/registry"
)

func pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push DIR",
		Short: "Replace a module in the cluster, and wait until it serves",
		Long: `Replace a module in the cluster, and wait until it serves.

The engine compiles and tests it. If that fails, push fails with the engine's
message, and the last good revision goes on serving.`,
		Example: "  engine push policies/storage-tiers",
		Args:    oneFolder,
	}
	flags, target, output := localFlags(cmd.Flags()), clusterFlags(cmd.Flags()), formatFlag(cmd, "")
	flags.nameFlag(cmd.Flags())
	wait := cmd.Flags().Bool("wait", true, "wait for the engine's verdict")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long to wait")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := target.client()
		if err != nil {
			return err
		}
		return flags.read(cmd, args[0], func(f folder) (err error) {
			bundle := registry.Bundle{Namespace: target.namespace.String(), Name: f.Name, Point: f.Point, Source: f.Source}
			if bundle.Point == "" {
				if bundle.Point, err = f.loader.PointOf(cmd.Context(), f.Name, f.Source); err != nil {
					return err
				}
			}
			written, err := bundle.Push(cmd.Context(), client)
			if err != nil {
				return fmt.Errorf("push %s: %w", bundle.Name, err)
			}
			status := registry.Status{State: registry.Pending, Observed: f.Source.Revision}
			if *wait {
				if status, err = await(cmd, client, bundle, written, *timeout); err != nil {
					return err
				}
			}
			return reportPush(cmd, output, bundle, status)
		})
	}
	return cmd
}

func await(cmd *cobra.Command, client kubernetes.Interface, bundle registry.Bundle, written string, timeout time.Duration) (registry.Status, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	warnIfNoEngine(cmd, client, bundle.Namespace)
	status, err := bundle.Await(ctx, client, written)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no verdict after %s: %s", timeout, cmp.Or(status.Message, "no engine has seen it"))
	}
	if err != nil {
		return status, fmt.Errorf("%s is stored, but: %w", bundle.Name, err)
	}
	return status, nil
}

// warnIfNoEngine says nothing to a user who may not read Leases.
func warnIfNoEngine(cmd *cobra.Command, client kubernetes.Interface, namespace string) {
	if running, err := registry.Running(cmd.Context(), client, namespace, time.Now()); err == nil && !running {
		cmd.PrintErrf("warning: no engine is running in namespace %s, so no status there is kept up to date\n", namespace)
	}
}

func reportPush(cmd *cobra.Command, output *format, bundle registry.Bundle, status registry.Status) error {
	subject := bundle.Name + "@" + source.Short(bundle.Source.Revision)
	fine := status.State == registry.Active || status.State == registry.Pending
	if *output != "" {
		if err := output.print(cmd.OutOrStdout(), registry.Listed{
			Name: bundle.Name, ConfigMap: bundle.Name, Point: bundle.Point,
			State: status.State, Observed: status.Observed, Active: status.Active, Message: status.Message,
		}); err != nil {
			return err
		}
	} else if fine {
		cmd.Printf("%s is %s on %s\n", subject, status.State, bundle.Point)
	}
	switch {
	case fine:
		return nil
	case status.Active != "":
		return verdict{fmt.Errorf("%s\n%s is %s; revision %s goes on serving", status.Message, subject, status.State, source.Short(status.Active))}
	}
	return verdict{fmt.Errorf("%s\n%s is %s", status.Message, subject, status.State)}
}
