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
		if i := slices.IndexFunc(all, func(m registry.Listed) bool { return m.Name == bundle.Name && m.Point != bundle.Point }); i >= 0 {
			return fmt.Errorf("%s is on %s, and would replace %s, which is on %s", shadow.Name, shadow.Point, bundle.Name, all[i].Point)
		}
		if bundle.Source, err = src.WithMode(false, ""); err != nil {
			return err
		}
		if err := d.push(cmd, store, bundle); err != nil || bundle.Name == shadow.Name {
			return err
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
