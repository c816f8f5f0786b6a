package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/registry"
)

func promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote NAME",
		Short: "Make a shadow active, in the place of the module that it replaces",
		Long: `Make a shadow active, in the place of the module that it replaces.

NAME is the shadow's, or what push --shadow was given. The revision that was
compared is pushed without its mode, and the shadow is deleted once that serves.`,
		Example: "  engine promote storage-tiers",
		Args:    oneModule,
	}
	d := deliveryFlags(cmd)
	force := cmd.Flags().Bool("force", false, "even if what it replaces is missing, or has changed since")
	cmd.ValidArgsFunction = d.completeModules
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		store, err := d.store()
		if err != nil {
			return err
		}
		all, err := store.List(cmd.Context())
		if err != nil {
			return err
		}
		shadow, err := findShadow(cmd, store, all, args[0])
		if err != nil {
			return err
		}
		src, err := store.Source(cmd.Context(), shadow)
		if err != nil {
			return err
		}
		options, _ := src.Options() // it has served
		bundle := registry.Bundle{Namespace: store.Namespace, Name: cmp.Or(options.Replaces, shadow.Name), Point: shadow.Point}
		switch old, active := activeNamed(all, bundle.Name); {
		case active && old.Point != bundle.Point:
			return fmt.Errorf("%s is on %s, and would replace %s, which is on %s", shadow.Name, shadow.Point, old.Name, old.Point)
		case *force:
		case active && old.History[0].Saved.After(shadow.History[0].Saved):
			return fmt.Errorf("%s has changed since %s was pushed, and that change would be lost; push the shadow anew, or give --force", old.Name, shadow.Name)
		case !active && bundle.Name != shadow.Name && bundle.Name+"-shadow" != shadow.Name:
			return fmt.Errorf("%s replaces %s, and no such module is active; mend replaces, or give --force to make one", shadow.Name, bundle.Name)
		}
		if bundle.Source, err = src.WithMode(false, ""); err != nil {
			return err
		}
		if err := d.push(cmd, store, bundle); err != nil || bundle.Name == shadow.Name {
			return err
		}
		// A shadow that was pushed meanwhile stays.
		all, err = store.List(cmd.Context())
		if slices.ContainsFunc(all, func(m registry.Listed) bool {
			return m.Name == shadow.Name && m.State != registry.Superseded && m.Observed != shadow.Observed
		}) {
			return nil
		}
		for _, m := range all {
			if m.Name == shadow.Name && err == nil {
				err = store.Client.CoreV1().ConfigMaps(store.Namespace).Delete(cmd.Context(), m.ConfigMap, metav1.DeleteOptions{})
			}
		}
		return err
	}
	return cmd
}

func findShadow(cmd *cobra.Command, store registry.Store, all []registry.Listed, name string) (registry.Listed, error) {
	isShadow := func(name string) bool {
		return slices.ContainsFunc(all, func(m registry.Listed) bool { return m.Name == name && m.State == registry.Shadow })
	}
	if !isShadow(name) && slices.ContainsFunc(all, func(m registry.Listed) bool { return m.Name == name+"-shadow" }) {
		name += "-shadow"
	}
	own, err := named(cmd, store, all, name)
	if err != nil {
		return registry.Listed{}, err
	}
	if !isShadow(name) {
		return registry.Listed{}, fmt.Errorf("%s is %s, and only a Shadow can be promoted; start one with engine push --shadow", name, own[0].State)
	}
	return own[0], nil
}
