package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/controller"
)

// parseRun returns the options that engine run would start with.
func parseRun(t *testing.T, config string, args ...string) (*runOptions, error) {
	t.Helper()
	root := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	root.PersistentFlags().String("config", filepath.Join(write(t, t.TempDir(), "config.yaml", config), "config.yaml"), "")
	command := &cobra.Command{Use: "run"}
	options := runFlags(command.Flags())
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := applySettings(cmd); err != nil {
			return err
		}
		return options.complete()
	}
	root.AddCommand(command)
	root.SetArgs(append([]string{"run"}, args...))
	return options, root.Execute()
}

func TestAnEmptyListIsASetting(t *testing.T) {
	for _, c := range []struct {
		name, config string
		// emptyVariable is set to the empty string.
		emptyVariable string
		args, want    []string
	}{
		{name: "nothing is set", want: app.ControllersWith(controller.UnlessSidecar)},
		{name: "an empty flag", args: []string{"--controllers="}},
		{name: "an empty list in the file", config: "controllers: []"},
		{name: "an empty variable", emptyVariable: "TRIMTAB_CONTROLLERS"},
		{
			name:          "an empty variable beats the file",
			config:        "controllers: [cronjob]\nreplace: [garbage]",
			emptyVariable: "TRIMTAB_REPLACE",
			want:          []string{"cronjob"},
		},
		{name: "a flag beats an empty list", config: "controllers: []", args: []string{"--controllers=cronjob"}, want: []string{"cronjob"}},
		{
			name:          "an empty variable is no number",
			config:        "controllers: [cronjob]",
			emptyVariable: "TRIMTAB_KUBE_API_QPS",
			want:          []string{"cronjob"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.emptyVariable != "" {
				t.Setenv(c.emptyVariable, "")
			}
			options, err := parseRun(t, c.config, c.args...)
			must(t, err)
			if diff := cmp.Diff(c.want, options.engine.Enabled(), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("the controllers (-want +got):\n%s", diff)
			}
		})
	}
}

func TestSettingsThatCannotBeHonouredAreRefused(t *testing.T) {
	const nodeIPAM = "replace: [node-ipam]\n"
	for _, c := range []struct{ config, want string }{
		{"leader-elect: []", "config.yaml:1: leader-elect takes one value"},
		{nodeIPAM + "cluster-cidr: [10.244.0.0/16, 'fd00::/56']\nnode-cidr-mask-size: 26", "has two families"},
		{nodeIPAM + "cluster-cidr: 10.244.0.0/16\nnode-cidr-mask-size: 26\nnode-cidr-mask-size-ipv4: 25", "not both"},
		{nodeIPAM + "allocate-node-cidrs: false", "take node-ipam out of --replace"},
		{nodeIPAM + "cidr-allocator-type: CloudAllocator", "only RangeAllocator"},
	} {
		if _, err := parseRun(t, c.config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.config, err, c.want)
		}
	}
}
