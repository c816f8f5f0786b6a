package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/registry"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// These settings need no flag: a replica may learn them from its drivers.
const provisionersSetting, instanceSetting = "provisioners", "instance"

// shaping are the flags of engine run that a review needs to ask what the engine would.
func shaping() []string {
	return []string{
		"replace", "cluster-cidr", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6", "service-node-port-range", "eviction-taints", "strict-topology",
		"immediate-topology", "node-eviction-rate", "secondary-node-eviction-rate", "large-cluster-size-threshold", "unhealthy-zone-threshold",
		"decision-timeout", "wasm-memory-limit",
	}
}

func (o *runOptions) shapingSettings() map[string]string {
	settings := map[string]string{}
	for _, name := range shaping() {
		flag := o.flags.Lookup(name)
		if list, many := flag.Value.(pflag.SliceValue); many && flag.Changed {
			settings[name] = strings.Join(list.GetSlice(), ",")
		} else if flag.Changed {
			settings[name] = flag.Value.String()
		}
	}
	return settings
}

// adoptLimits takes the running engine's, unless others are given. The dryRunSession
// that follows reports what is wrong with the cluster.
func adoptLimits(cmd *cobra.Command, target *cluster) {
	store, err := target.store()
	if err != nil {
		return
	}
	engines, _ := store.Engines(cmd.Context(), time.Now())
	for _, e := range engines {
		for _, name := range []string{"decision-timeout", "wasm-memory-limit"} {
			if value := e.Settings[name]; value != "" && !cmd.Flags().Changed(name) {
				_ = cmd.Flags().Set(name, value) // the same flag has taken it before
			}
		}
	}
}

// dryRunSession puts live objects to the cluster's own modules, and writes nothing.
type dryRunSession struct {
	dryrun.Walk
	cmd     *cobra.Command
	store   registry.Store
	loader  *decision.Loader
	modules []registry.Listed
	engines []registry.Engine

	mu      sync.Mutex
	skipped []skipped
}

type skipped struct {
	Object decision.Subject `json:"object"`
	Reason string           `json:"reason"`
}

// openDryRun returns an dryRunSession that the caller closes.
func openDryRun(cmd *cobra.Command, target *cluster, loader *decision.Loader) (*dryRunSession, error) {
	config, err := target.config()
	if err != nil {
		return nil, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	host, err := kube.NewHost(kube.Config{
		REST: config, Log: slog.New(slog.DiscardHandler), Clock: clock.RealClock{}, Metrics: prometheus.NewRegistry(), Namespace: target.namespace.String(),
	})
	if err != nil {
		return nil, err
	}
	q := &dryRunSession{cmd: cmd, store: registry.Store{Client: host.Client, Namespace: host.Namespace}, loader: loader}
	q.Walk = dryrun.Walk{Host: host, Set: decision.NewSet(func(decision.Record) {}), Progress: progress(cmd), Skip: func(about decision.Subject, why error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.skipped = append(q.skipped, skipped{about, decision.Headline(why)})
	}}
	if q.modules, err = q.store.List(cmd.Context()); err == nil {
		q.engines, err = q.store.Engines(cmd.Context(), time.Now())
	}
	if err != nil {
		q.close()
		return nil, fmt.Errorf("read the engine's namespace: %w", err)
	}
	return q, nil
}

func (q *dryRunSession) close() {
	q.Set.Close()
	q.Host.Close()
}

// progress is quiet for a list that fits a few pages.
func progress(cmd *cobra.Command) func(string, int) {
	const step = 5000
	var mu sync.Mutex
	told := map[string]int{}
	return func(resource string, read int) {
		mu.Lock()
		defer mu.Unlock()
		if read/step > told[resource] {
			told[resource] = read / step
			cmd.PrintErrf("read %d %s\n", read, resource)
		}
	}
}

func (q *dryRunSession) served(point string) bool {
	return slices.ContainsFunc(q.engines, func(e registry.Engine) bool { return slices.Contains(e.Points, point) })
}

// options are those of the engines that serve a point. With none, they are
// those of one that serves all it can.
func (q *dryRunSession) options(point string) (*runOptions, error) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	o := runFlags(flags)
	if !q.served(point) {
		o.replace = controllerNames()
	}
	var errs []error
	for _, e := range q.engines {
		for name, value := range e.Settings {
			switch {
			case !slices.Contains(e.Points, point) || value == "":
			case name == provisionersSetting:
				o.provisioners = append(o.provisioners, strings.Split(value, ",")...)
			case slices.Contains(shaping(), name) && (name == "replace" || !flags.Changed(name)):
				errs = append(errs, flags.Set(name, value))
			}
		}
	}
	o.spreadReplace()
	return o, errors.Join(errs...)
}

// walk loads the point's active modules, and asks them about every object in scope.
func (q *dryRunSession) walk(ctx context.Context, p point) error {
	for _, m := range q.modules {
		if on, shadow := m.Serving(); on != p.name || shadow {
			continue
		}
		src, err := q.store.Source(ctx, m)
		if err != nil {
			return err
		}
		hooks := guest.Hooks{Print: func(string) {}, Stuck: func() func() { return func() {} }}
		if q.Only != nil {
			hooks.Print = func(text string) { q.cmd.PrintErrf("%s: %s\n", m.Name, strings.TrimSuffix(text, "\n")) }
		}
		module, err := q.loader.Load(ctx, decision.Request{Name: m.Name, Point: p.name, Source: src, Hooks: hooks, Served: true})
		if err != nil {
			return fmt.Errorf("load the cluster's module: %w", err)
		}
		q.Set.Swap(m.Name, module)
	}
	o, err := q.options(p.name)
	if err != nil {
		return err
	}
	return p.review(ctx, &q.Walk, o)
}
