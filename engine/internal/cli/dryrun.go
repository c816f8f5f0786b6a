package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// adoptLimits copies the running engine's timeout and memory limit to the flags that the user did not set.
// It ignores errors, because openDryRun runs next and reports the same ones.
func adoptLimits(cmd *cobra.Command, target *cluster) {
	store, err := target.store()
	if err != nil {
		return
	}
	engines, _ := store.Engines(cmd.Context(), time.Now())
	for _, e := range engines {
		for _, name := range []string{"decision-timeout", "wasm-memory-limit"} {
			if value := e.Settings[name]; value != "" && !cmd.Flags().Changed(name) {
				_ = cmd.Flags().Set(name, value) // the engine's own flag has already accepted this value
			}
		}
	}
}

// dryRunSession asks the cluster's modules about live objects, and writes nothing.
type dryRunSession struct {
	dryrun.Walk
	host    *kube.Host
	cmd     *cobra.Command
	store   store.Store
	loader  *decision.Loader
	modules []store.Listed
	engines []store.Engine

	mu      sync.Mutex
	skipped []skipped
}

type skipped struct {
	Object decision.Subject `json:"object"`
	Reason string           `json:"reason"`
}

// openDryRun returns a session that the caller closes.
func openDryRun(cmd *cobra.Command, target *cluster, loader *decision.Loader) (*dryRunSession, error) {
	host, err := target.host()
	if err != nil {
		return nil, err
	}
	session := &dryRunSession{host: host, cmd: cmd, store: store.Store{Client: host.Client, Namespace: host.Namespace}, loader: loader}
	session.Walk = dryrun.Walk{
		API:             host.Live,
		Clock:           host.Clock,
		EngineNamespace: host.Namespace,
		Set:             decision.NewSet(func(decision.Record) {}),
		Progress:        progress(cmd),
		Skip: func(about decision.Subject, why error) {
			session.mu.Lock()
			defer session.mu.Unlock()
			session.skipped = append(session.skipped, skipped{about, decision.Headline(why)})
		},
	}
	if session.modules, err = session.store.List(cmd.Context()); err == nil {
		session.engines, err = session.store.Engines(cmd.Context(), time.Now())
	}
	if err != nil {
		session.close()
		return nil, fmt.Errorf("read the engine's namespace: %w", err)
	}
	return session, nil
}

func (session *dryRunSession) close() {
	session.Set.Close()
	session.host.Close()
}

// progress returns a function that prints a line for every 5,000 objects read, so a small cluster gets none.
func progress(cmd *cobra.Command) func(string, int) {
	const step = 5000
	var mu sync.Mutex
	reported := map[string]int{}
	return func(resource string, read int) {
		mu.Lock()
		defer mu.Unlock()
		if read/step > reported[resource] {
			reported[resource] = read / step
			cmd.PrintErrf("read %d %s\n", read, resource)
		}
	}
}

func (session *dryRunSession) served(point string) bool {
	return slices.ContainsFunc(session.engines, func(e store.Engine) bool { return slices.Contains(e.Points, point) })
}

// walk loads the point's active modules, and asks them about every object in scope.
func (session *dryRunSession) walk(ctx context.Context, point string) error {
	for _, m := range session.modules {
		if on, shadow := m.Serving(); on != point || shadow {
			continue
		}
		src, err := session.store.Source(ctx, m)
		if err != nil {
			return err
		}
		hooks := guest.Hooks{Print: func(string) {}}
		if session.Only != nil {
			hooks.Print = func(text string) { session.cmd.PrintErrf("%s: %s\n", m.Name, strings.TrimSuffix(text, "\n")) }
		}
		module, err := session.loader.Load(ctx, decision.Request{Name: m.Name, Point: point, Source: src, Hooks: hooks, Served: true})
		if err != nil {
			return fmt.Errorf("load the cluster's module: %w", err)
		}
		session.Set.Swap(m.Name, module)
	}
	return app.Preview(ctx, &session.Walk, point, session.engines)
}
