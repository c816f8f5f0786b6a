package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/registry"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// adoptLimits takes the running engine's, unless others are given. The session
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

// openDryRun returns a session that the caller closes.
func openDryRun(cmd *cobra.Command, target *cluster, loader *decision.Loader) (*dryRunSession, error) {
	config, err := target.config()
	if err != nil {
		return nil, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	host, err := kube.NewHost(kube.Config{
		REST:      config,
		Log:       slog.New(slog.DiscardHandler),
		Clock:     clock.RealClock{},
		Metrics:   prometheus.NewRegistry(),
		Namespace: target.namespace.String(),
	})
	if err != nil {
		return nil, err
	}
	q := &dryRunSession{cmd: cmd, store: registry.Store{Client: host.Client, Namespace: host.Namespace}, loader: loader}
	q.Walk = dryrun.Walk{
		Host:     host,
		Set:      decision.NewSet(func(decision.Record) {}),
		Progress: progress(cmd),
		Skip: func(about decision.Subject, why error) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.skipped = append(q.skipped, skipped{about, decision.Headline(why)})
		},
	}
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

// walk loads the point's active modules, and asks them about every object in scope.
func (q *dryRunSession) walk(ctx context.Context, point string) error {
	for _, m := range q.modules {
		if on, shadow := m.Serving(); on != point || shadow {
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
		module, err := q.loader.Load(ctx, decision.Request{Name: m.Name, Point: point, Source: src, Hooks: hooks, Served: true})
		if err != nil {
			return fmt.Errorf("load the cluster's module: %w", err)
		}
		q.Set.Swap(m.Name, module)
	}
	return app.Preview(ctx, &q.Walk, point, q.engines)
}
