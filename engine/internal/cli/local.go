package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm"
)

// limits are the flags that bound modules, in the server and offline alike.
type limits struct {
	config wasm.Config
	memory resource.QuantityValue
}

func limitFlags(flags *pflag.FlagSet) *limits {
	l := &limits{memory: resource.QuantityValue{Quantity: *resource.NewQuantity(decision.DefaultMemoryLimit, resource.BinarySI)}}
	flags.DurationVar(&l.config.Timeout, "decision-timeout", decision.DefaultTimeout, "how long one module may take over one decision")
	flags.Var(&l.memory, "wasm-memory-limit", "the memory of all Wasm instances together")
	flags.StringVar(&l.config.CacheDir, "cache-dir", "", "a `folder` in which to keep compiled Wasm between runs")
	return l
}

func (l *limits) loader() (*decision.Loader, error) {
	l.config.MemoryLimit = l.memory.Value()
	if l.config.Timeout <= 0 || l.config.MemoryLimit < 1<<20 {
		return nil, errors.New("--decision-timeout must be positive, and --wasm-memory-limit at least 1Mi")
	}
	return decision.NewLoader(points.All(), l.config)
}

// local is the flags of a command that reads a module's folder.
type local struct {
	*limits
	name, point string
}

func localFlags(flags *pflag.FlagSet) *local {
	l := &local{limits: limitFlags(flags)}
	flags.StringVar(&l.point, "point", "", "the module's point, if not the one that its code names")
	return l
}

func (l *local) nameFlag(flags *pflag.FlagSet) {
	flags.StringVar(&l.name, "name", "", "the module's name, if not the folder's")
}

// folder is a module's source, with a loader for it.
type folder struct {
	decision.Request
	loader *decision.Loader
}

// read calls use with the module in dir, which is built if it is Go or Rust.
func (l *local) read(cmd *cobra.Command, dir string, use func(folder) error) error {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	loader, err := l.loader()
	if err != nil {
		return err
	}
	defer loader.Close()
	if l.point != "" {
		if err := loader.CheckPoint(l.point); err != nil {
			return fmt.Errorf("--point: %w", err)
		}
	}
	src, err := readSource(cmd.Context(), dir, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	for _, warning := range src.Warnings {
		cmd.PrintErrf("warning: %s/%s\n", filepath.Clean(dir), warning)
	}
	hooks := guest.Hooks{Print: func(text string) { cmd.PrintErrln(strings.TrimSuffix(text, "\n")) }}
	request := decision.Request{Name: cmp.Or(l.name, filepath.Base(abs)), Point: l.point, Source: src, Hooks: hooks}
	return use(folder{Request: request, loader: loader})
}

// load calls use with the module in dir, loaded as the server would.
func (l *local) load(cmd *cobra.Command, dir string, use func(*decision.Module, *artifact.Source) error) error {
	return l.read(cmd, dir, func(f folder) error {
		module, err := f.loader.Load(cmd.Context(), f.Request)
		if err != nil {
			return err
		}
		defer module.Close()
		return use(module, f.Source)
	})
}
