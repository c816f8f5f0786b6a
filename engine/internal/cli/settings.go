package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// settingKey is the flag annotation that names the setting to read, if that is not the flag's own name.
// An empty value means that the flag reads no setting.
const settingKey = "setting"

// applySettings gives each flag that the command line left out its value from
// the environment, or else from the config file.
func applySettings(cmd *cobra.Command) error {
	settings := viper.New()
	settings.SetEnvPrefix("TRIMTAB")
	settings.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	settings.AutomaticEnv()
	if err := settings.BindPFlag("config", cmd.Flag("config")); err != nil {
		return err
	}
	file := settings.GetString("config")
	lines := map[string]int{}
	if file != "" {
		values, err := readConfig(file, cmd, lines)
		if err != nil {
			return err
		}
		if err := settings.MergeConfigMap(values); err != nil {
			return err
		}
	}
	warnOfMisspeltVariables(cmd)
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		key := flag.Name
		if other := flag.Annotations[settingKey]; other != nil && (other[0] == "" || !settings.IsSet(key)) {
			key = other[0]
		}
		if flag.Changed || key == "" || key == "config" {
			return
		}
		_, takesList := flag.Value.(pflag.SliceValue)
		from := "TRIMTAB_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
		variable, inEnvironment := os.LookupEnv(from)
		var values []string
		switch {
		// An empty variable is an empty list. For any other setting it counts as not set.
		case variable != "" || (inEnvironment && takesList):
			values = []string{variable}
		case settings.IsSet(key):
			from = fmt.Sprintf("%s:%d", file, lines[key])
			values = settings.GetStringSlice(key)
		default:
			return
		}
		if len(values) != 1 && !takesList {
			errs = append(errs, fmt.Errorf("%s: %s takes one value, not a list", from, flag.Name))
			return
		}
		if len(values) == 0 {
			values = []string{""} // as in --controllers=
		}
		for _, value := range values {
			if err := cmd.Flags().Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", from, err))
			}
		}
	})
	return errors.Join(errs...)
}

// warnOfMisspeltVariables warns only about names that are close to a setting's.
// A Service named trimtab gives every pod other variables with the same prefix.
func warnOfMisspeltVariables(cmd *cobra.Command) {
	var known []string
	for _, name := range flagNames(cmd.Root()) {
		known = append(known, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name, ours := strings.CutPrefix(name, "TRIMTAB_"); ours && len(name) > len("CONFIG") && !slices.Contains(known, name) {
			if meant, near := suggest.Closest(name, known); near {
				cmd.PrintErrf("warning: TRIMTAB_%s is not a setting; did you mean TRIMTAB_%s?\n", name, meant)
			}
		}
	}
}

// readConfig returns each key's values as they are written: viper's own reading
// would make the node name 007 into 7. It notes each key's line in lines.
func readConfig(file string, cmd *cobra.Command, lines map[string]int) (map[string]any, error) {
	text, err := readText(file, cmd)
	if err != nil {
		return nil, err
	}
	document, err := artifact.ParseYAML(file, text)
	if err != nil {
		return nil, err
	}
	root := document.YAML()
	if root == nil {
		return nil, nil
	}
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s:%d: want one setting a line, such as: namespace: trimtab", file, root.Line)
	}
	known := flagNames(cmd.Root())
	values := map[string]any{}
	for pair := range slices.Chunk(root.Content, 2) {
		key := string(sidecarNames(nil, pair[0].Value))
		value := pair[1]
		if !slices.Contains(known, key) {
			return nil, fmt.Errorf("%s:%d: unknown setting %q; %s", file, pair[0].Line, key, suggest.Hint(key, known))
		}
		if first, twice := lines[key]; twice {
			return nil, fmt.Errorf("%s:%d: %s is set on line %d too", file, pair[0].Line, key, first)
		}
		items := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			items = value.Content
		}
		written := []string{}
		for _, item := range items {
			if item.Kind != yaml.ScalarNode || item.Tag == "!!null" {
				return nil, fmt.Errorf("%s:%d: %s needs a value, written as on the command line", file, item.Line, key)
			}
			written = append(written, item.Value)
		}
		lines[key], values[key] = pair[0].Line, written
	}
	return values, nil
}

// flagNames returns the flags of all commands, so that the commands can share one config file.
func flagNames(root *cobra.Command) (names []string) {
	for _, cmd := range root.Commands() {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readText reads a file that a person wrote, or standard input for "-".
func readText(file string, cmd *cobra.Command) ([]byte, error) {
	from := cmd.InOrStdin()
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		from = f
	}
	const limit = 16 << 20
	text, err := io.ReadAll(io.LimitReader(from, limit+1))
	if len(text) > limit {
		err = fmt.Errorf("too large: the limit is %d MiB", limit>>20)
	}
	if err == nil {
		text, err = artifact.Text(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return text, nil
}
