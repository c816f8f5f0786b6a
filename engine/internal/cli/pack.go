package cli

import (
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

func packCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack DIR",
		Short: "Test a module, and print it as ConfigMaps for kubectl, Argo CD or Flux",
		Long: `Test a module, and print it as ConfigMaps for kubectl, Argo CD or Flux.

Wasm is compressed. What is still too large for kubectl apply is split over
immutable ConfigMaps named by digest, which come first.`,
		Example: "  engine pack plugins/volume-sizing | kubectl apply -f -",
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	ns := namespaceFlag(cmd.Flags(), "namespace", "n")
	output := formatFlag(cmd, asYAML)
	flags.nameFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.load(cmd, args[0], func(module *decision.Module, src *artifact.Source) error {
			if _, err := module.Tests(cmd.Context(), src); err != nil {
				return err
			}
			if err := module.Verify(cmd.Context(), src); err != nil {
				return negativeResult{err}
			}
			all, err := store.Bundle{Namespace: ns.String(), Name: module.Name, Point: module.Point, Source: src}.Pack()
			if err != nil {
				return err
			}
			return printConfigMaps(cmd, output, all)
		})
	}
	return cmd
}

func printConfigMaps(cmd *cobra.Command, output *format, all []*corev1.ConfigMap) error {
	if *output == asJSON {
		return output.print(cmd.OutOrStdout(), struct {
			metav1.TypeMeta
			Items []*corev1.ConfigMap `json:"items"`
		}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, all})
	}
	for i, cm := range all {
		if i > 0 {
			cmd.Println("---")
		}
		if err := output.print(cmd.OutOrStdout(), cm); err != nil {
			return err
		}
	}
	return nil
}
