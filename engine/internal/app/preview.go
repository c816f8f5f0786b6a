package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/controllers/storage"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/modules/registry"
)

// InstanceSetting is the key of the instance's name among the settings that a replica publishes.
const InstanceSetting = "instance"

const (
	provisionersSetting = "provisioners"
	replaceSetting      = "replace"
)

// settings are the flags that a dry run needs to ask what this engine would.
func (o *Options) settings() map[string]string {
	settings := map[string]string{}
	publish := func(flag *pflag.Flag) {
		if flag == nil || !flag.Changed {
			return
		}
		settings[flag.Name] = flag.Value.String()
		if list, many := flag.Value.(pflag.SliceValue); many {
			settings[flag.Name] = strings.Join(list.GetSlice(), ",")
		}
	}
	o.controllerFlags.VisitAll(publish)
	for _, name := range []string{replaceSetting, "hold-after-unload", "decision-timeout", "wasm-memory-limit"} {
		publish(o.flags.Lookup(name))
	}
	return settings
}

// optionsFrom is the reverse of settings. It ignores flags that only another version of the engine has.
func optionsFrom(settings map[string]string, name string) (*Options, error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	o := BindFlags(flags)
	for flag, value := range settings {
		known := flags.Lookup(flag)
		// An empty value is a flag that is accepted and ignored, or an empty list or string, which are the defaults.
		if known == nil || value == "" {
			continue
		}
		if err := flags.Set(flag, value); err != nil {
			return nil, fmt.Errorf("the settings of instance %s: %w", settings[InstanceSetting], err)
		}
	}
	return o, o.ofController[name].Complete(o.mode(name))
}

// Preview asks a point about live objects, with the options of the engines that serve it.
// If none does, it has the default options of an engine in the stock controller's place.
func Preview(ctx context.Context, walk *dryrun.Walk, point string, engines []registry.Engine) error {
	c := controllerOf(point)
	var taken []string
	for _, settings := range previewSettings(c, point, engines) {
		o, err := optionsFrom(settings, c.Name)
		if err != nil {
			return err
		}
		if c.Name == storage.Name && settings[provisionersSetting] != "" {
			instance := storage.Instance{Provisioners: strings.Split(settings[provisionersSetting], ","), Taken: taken}
			if !instance.HasClaims() {
				continue
			}
			o.storage().Instance = instance
			taken = slices.Concat(taken, instance.Provisioners)
		}
		if err := o.ofController[c.Name].(controller.Previewer).Preview(ctx, walk, point); err != nil {
			return err
		}
	}
	return nil
}

func controllerOf(point string) controller.Descriptor {
	all := Controllers()
	return all[slices.IndexFunc(all, func(c controller.Descriptor) bool {
		return slices.ContainsFunc(c.Points, func(p controller.PointInfo) bool { return p.Name == point })
	})]
}

// previewSettings returns the settings of each instance that runs a controller.
func previewSettings(c controller.Descriptor, point string, engines []registry.Engine) (all []map[string]string) {
	for _, e := range engines {
		if slices.Contains(e.Points, point) {
			all = append(all, e.Settings)
		}
	}
	if all == nil {
		return []map[string]string{{replaceSetting: c.Name}}
	}
	byInstance := func(a, b map[string]string) int { return cmp.Compare(a[InstanceSetting], b[InstanceSetting]) }
	slices.SortStableFunc(all, byInstance)
	if c.PerInstance {
		return slices.CompactFunc(all, func(a, b map[string]string) bool { return byInstance(a, b) == 0 })
	}
	// An instance that replaces the stock controller gets the controller's Lease.
	first := max(0, slices.IndexFunc(all, func(settings map[string]string) bool { return replacesIn(settings, c.Name) }))
	return all[first : first+1]
}

func replacesIn(settings map[string]string, name string) bool {
	return slices.Contains(strings.Split(settings[replaceSetting], ","), name)
}
