package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/lifecycle"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// compileAndTest loads a revision that is not in the history.
func (r *Registry) compileAndTest(ctx context.Context, m *module, next *lifecycle.Revision) (*decision.Module, error) {
	src, err := next.Archive.Open()
	if err != nil {
		return nil, err
	}
	// Wasm runs in this process, and so might end it. Rego runs only in workers.
	if file, _ := src.Wasm(); file != "" {
		unmark, err := r.self.suspect(ctx, src.Revision)
		defer unmark()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", store.ErrUnreachable, err)
		}
	}
	compiled, err := r.compile(ctx, decision.Request{Name: m.name, Point: next.Point, Source: src})
	if err != nil {
		return nil, err
	}
	if err := compiled.Verify(ctx, src); err != nil {
		compiled.Close()
		return nil, err
	}
	return compiled, nil
}

// compileAgain loads a revision that is in the history, without its checks and tests.
func (r *Registry) compileAgain(ctx context.Context, module string, next *lifecycle.Revision) (*decision.Module, error) {
	src, err := next.Archive.Open()
	if err != nil {
		return nil, err
	}
	return r.compile(ctx, decision.Request{Name: module, Point: next.Point, Source: src, Served: true})
}

func (r *Registry) compile(ctx context.Context, request decision.Request) (*decision.Module, error) {
	if file, _ := request.Source.Wasm(); file != "" {
		defer r.tidy.AskAfter(time.Second)
	}
	request.Hooks = r.hooks(request.Name, request.Source.Revision)
	return r.loader.Load(ctx, request)
}

func (r *Registry) hooks(module, id string) guest.Hooks {
	log := r.host.Log.With("module", module, "revision", artifact.Short(id))
	return guest.Hooks{Print: func(text string) { log.Info("module output", "text", text) }}
}
