package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

const (
	// maxSlowLoads is how often a text may time out while it loads. After that,
	// we blame the module and not a busy machine.
	maxSlowLoads = 3
	// slowRetry is how long such a text waits before it is tried again.
	slowRetry = 5 * time.Minute
)

// revision is a source that serves on a point.
type revision struct {
	point  string
	source *history.Archive
}

func (r *revision) is(point, id string) bool {
	return r != nil && r.point == point && r.source.Revision == id
}

// module is this replica's state for one name. Only that name's worker uses it.
type module struct {
	name    string
	serving *revision
	text    text
	// missingSince is when the module was first seen to have no ConfigMap.
	missingSince time.Time
	// lackingSince is when its last good revision first failed to load.
	lackingSince time.Time
}

// text records the result of loading one text of the ConfigMap, so that the same text is not loaded again.
type text struct {
	fingerprint string
	source      *history.Archive
	// warnings name the ignored files that look like rules or data.
	warnings  []string
	err       error
	slowLoads int
	// rejected means that a retry would give the same err. If retryAt is set, that holds only until then.
	rejected bool
	retryAt  time.Time
	// waiting is the last error that a retry may fix.
	waiting error
}

func (r *Registry) module(name string) *module {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.modules[name] == nil {
		r.modules[name] = &module{name: name}
	}
	return r.modules[name]
}

// reconcile serves the ConfigMap's text if it is good, and otherwise the last good revision.
func (r *Registry) reconcile(ctx context.Context, name string) (kube.Result, error) {
	if !r.isLoaded() && r.onlyShadow(name) {
		// A shadow must not occupy a worker while startup is waiting for the active modules.
		r.block(name, nil)
		return kube.Result{After: 100 * time.Millisecond}, nil
	}
	m := r.module(name)
	current, _ := r.sources(name)
	if current == nil {
		return r.retire(ctx, m)
	}
	m.missingSince = time.Time{}
	if m.text.fingerprint != current.Fingerprint {
		m.text = text{fingerprint: current.Fingerprint}
	}
	// noteUnloaded runs before the load too, since deletions must wait while a first revision compiles.
	r.noteUnloaded(m, current)
	defer r.noteUnloaded(m, current)
	if kept := r.cached(store.HistoryName(name)); kept != nil && kept.History.IsDeleted() {
		if err := r.histories.SetDeleted(ctx, kept, time.Time{}); err != nil {
			return kube.Result{}, err
		}
	}

	// Try a rejected text again if another replica has loaded it, or if its retry is due.
	if t := &m.text; t.rejected && (r.cachedHistory(name).Has(t.source.Revision) || r.retryIsDue(t)) {
		t.rejected = false
		t.retryAt = time.Time{}
	}

	if err := r.unpin(ctx, name, current); err != nil {
		return kube.Result{}, err
	}
	served, err := r.serveText(ctx, m, current)
	if errors.Is(err, store.ErrEdited) {
		return kube.Result{}, nil
	}
	var blocked error
	if !served {
		blocked = r.serveLastGood(ctx, m, current)
	}
	// A rollback to a revision that does not load must not stop the one that does.
	if blocked != nil && m.serving != nil && r.cachedHistory(name).Pins(current.Fingerprint) {
		err = errors.Join(err, blocked)
		blocked = nil
	}
	// A shadow that does not load must not block decisions.
	if h := r.cachedHistory(name); blocked != nil && h.LastGood() >= 0 && h.Revisions[h.LastGood()].Shadow {
		err = errors.Join(err, blocked)
		blocked = nil
	}
	r.noteLack(m, blocked)
	m.text.waiting = err
	// During startup we cannot yet tell whether other replicas serve this text, so a temporary error keeps this replica unready.
	stillLoading := m.serving == nil && m.text.err == nil
	if blocked == nil && stillLoading && !r.isLoaded() {
		blocked = err
	}
	r.block(name, blocked)
	r.report(m)
	var result kube.Result
	if !m.text.retryAt.IsZero() {
		result.After = m.text.retryAt.Sub(r.host.Clock.Now())
	}
	return result, errors.Join(err, blocked, r.self.publish(ctx, onlyIfChanged))
}

func (r *Registry) retryIsDue(t *text) bool {
	return !t.retryAt.IsZero() && !r.host.Clock.Now().Before(t.retryAt)
}

// noteUnloaded tells the Set whether the text is meant to decide, while no revision of the module serves.
func (r *Registry) noteUnloaded(m *module, from *store.Entry) {
	serves := m.serving != nil && m.serving.point == from.Point
	rolledBack := m.serving != nil && r.cachedHistory(m.name).Pins(from.Fingerprint)
	if serves || rolledBack || m.text.isShadow(from) {
		r.set.SetUnloaded(m.name, "")
	} else {
		r.set.SetUnloaded(m.name, from.Point)
	}
}

// isShadow reports whether the text is a shadow. It prefers the source, because the entry's files may be compressed.
func (t *text) isShadow(from *store.Entry) bool {
	if t.source != nil {
		return t.source.Shadow
	}
	return from.Files.Shadow()
}

// serveText tries to serve the ConfigMap's text. It records a fault of the text in m.text,
// and returns only errors that a retry may fix.
func (r *Registry) serveText(ctx context.Context, m *module, from *store.Entry) (served bool, err error) {
	if from.Module == "" || m.text.rejected {
		return false, nil
	}
	if m.text.source == nil {
		// While reading fails, read again at each event, because a missing part may have been created.
		src, err := r.store.ReadText(ctx, from)
		if err == nil {
			m.text.warnings = src.Warnings
			m.text.source, err = history.NewArchive(src)
		}
		if errors.Is(err, store.ErrUnreachable) {
			return false, err
		} else if err != nil {
			r.fail(m, fmt.Errorf("%s/%w", m.name, err))
			return false, nil
		}
		m.text.err = nil
	}
	next := &revision{point: from.Point, source: m.text.source}
	if !slices.Contains(r.served, next.point) || r.cachedHistory(m.name).Pins(from.Fingerprint) {
		return false, nil
	}
	if err := r.crashLooping(m.name, next.source.Revision); err != nil {
		r.fail(m, err)
		return false, nil
	}
	if m.serving.is(next.point, next.source.Revision) {
		m.text.err = nil
		return true, r.save(ctx, m.name, from, next)
	}
	return r.reload(ctx, m, from, next)
}

func (r *Registry) reload(ctx context.Context, m *module, from *store.Entry, next *revision) (served bool, err error) {
	start := r.host.Clock.Now()
	loaded, err := r.compileAndTest(ctx, m, next)
	switch {
	case ctx.Err() != nil && err != nil, errors.Is(err, store.ErrUnreachable):
		return false, err
	case decision.Transient(err):
		m.text.slowLoads++
		if m.text.slowLoads >= maxSlowLoads {
			r.fail(m, err)
			m.text.rejected = true
			m.text.retryAt = r.host.Clock.Now().Add(slowRetry)
		}
		return false, err
	case err != nil:
		r.fail(m, err)
		m.text.rejected = true
		return false, nil
	}
	// A slow replica must not save its revision over one that came after it.
	if now, _ := r.sources(m.name); now == nil || now.Fingerprint != from.Fingerprint {
		loaded.Close()
		return false, store.ErrEdited
	}
	if err := r.save(ctx, m.name, from, next); err != nil {
		loaded.Close()
		return false, fmt.Errorf("save revision %s of %s: %w", artifact.Short(next.source.Revision), m.name, err)
	}
	m.text.err = nil
	r.swap(m, next, loaded)
	r.metrics.reloads.WithLabelValues(m.name, "success").Inc()
	r.metrics.reloadTime.Observe(r.host.Clock.Since(start).Seconds())
	return true, nil
}

// compileAndTest skips the tests of a revision that is in the history. That revision
// has already passed them, and must not fail now because the machine is busy.
func (r *Registry) compileAndTest(ctx context.Context, m *module, next *revision) (*decision.Module, error) {
	src, err := next.source.Open()
	if err != nil {
		return nil, err
	}
	if r.cachedHistory(m.name).HasOn(next.point, src.Revision) {
		return r.compile(ctx, decision.Request{Name: m.name, Point: next.point, Source: src, Served: true})
	}
	r.report(m)
	unmark, err := r.self.suspect(ctx, next.source.Revision)
	defer unmark()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrUnreachable, err)
	}
	loaded, err := r.compile(ctx, decision.Request{Name: m.name, Point: next.point, Source: src})
	if err != nil {
		return nil, err
	}
	if err := loaded.Verify(ctx, src); err != nil {
		loaded.Close()
		return nil, err
	}
	return loaded, nil
}

func (r *Registry) compile(ctx context.Context, request decision.Request) (*decision.Module, error) {
	if file, _ := request.Source.Wasm(); file != "" {
		defer r.tidy.AskAfter(time.Second)
	}
	request.Hooks = r.hooks(ctx, request.Name, request.Source.Revision)
	return r.loader.Load(ctx, request)
}

func (r *Registry) hooks(ctx context.Context, module, id string) guest.Hooks {
	log := r.host.Log.With("module", module, "revision", artifact.Short(id))
	return guest.Hooks{
		Print: func(text string) { log.Info("module output", "text", text) },
		Stuck: func() func() {
			unmark, err := r.self.suspect(context.WithoutCancel(ctx), id)
			log.Error("a call ignores its timeout", "marked", err == nil)
			return unmark
		},
	}
}

// serveLastGood serves the last good revision. It returns an error if one exists and cannot be served.
func (r *Registry) serveLastGood(ctx context.Context, m *module, from *store.Entry) error {
	h, stored, err := r.histories.Read(ctx, m.name)
	if err != nil {
		if m.serving != nil || r.cached(store.HistoryName(m.name)) == nil {
			r.host.Log.Warn("keeping the revision that serves", "module", m.name, "error", err)
			return nil
		}
		return err
	}
	if len(h.Revisions) == 0 && m.serving != nil {
		return r.save(ctx, m.name, from, m.serving) // somebody deleted the history
	}
	if len(h.Revisions) == 0 && stored != "" && slices.Contains(r.served, from.Point) {
		return lackError{from.Point, fmt.Errorf("the last good revision is lost, since ConfigMap %s is damaged; "+
			"mend the module, or delete that to go on without it", stored)}
	}
	i := slices.IndexFunc(h.Revisions, func(s history.Saved) bool { return !s.RolledBack && r.crashLooping(m.name, s.Revision) == nil })
	if i < 0 || !slices.Contains(r.served, h.Revisions[i].Point) {
		r.swap(m, nil, nil)
		return nil
	}
	good := h.Revisions[i]
	if m.serving.is(good.Point, good.Revision) {
		if i > 0 || h.Pins(from.Fingerprint) {
			return r.histories.RestoreParts(ctx, good, m.serving.source)
		}
		return r.save(ctx, m.name, from, m.serving)
	}
	var loaded *decision.Module
	kept, src, err := r.store.Restore(ctx, good)
	if err == nil {
		loaded, err = r.compile(ctx, decision.Request{Name: m.name, Point: good.Point, Source: src, Served: true})
	}
	if err != nil {
		return lackError{good.Point, fmt.Errorf("the last good revision, %s, does not load: %w", artifact.Short(good.Revision), err)}
	}
	r.swap(m, &revision{point: good.Point, source: kept}, loaded)
	return nil
}

func (r *Registry) swap(m *module, next *revision, loaded *decision.Module) {
	switch {
	case next != nil:
		r.host.Log.Info("module loaded", "module", m.name, "point", next.point, "revision", artifact.Short(next.source.Revision))
	case m.serving != nil:
		r.host.Log.Info("module unloaded", "module", m.name)
	}
	r.set.Swap(m.name, loaded)
	m.serving = next
}

func (r *Registry) fail(m *module, err error) {
	if m.text.err == nil || m.text.err.Error() != err.Error() {
		r.host.Log.Error("module did not load", "module", m.name, "error", err)
		r.metrics.reloads.WithLabelValues(m.name, "failure").Inc()
	}
	m.text.err = err
}

func (r *Registry) report(m *module) {
	line := status.ModuleReport{Fingerprint: m.text.fingerprint}
	if m.text.source != nil {
		line.Observed = m.text.source.Revision
	} else {
		// Files that cannot be unpacked have no revision, so report the digest of the stored files instead.
		_, line.Observed, _ = strings.Cut(m.text.fingerprint, "/")
	}
	if len(m.text.warnings) > 0 {
		line.Warning = status.Shorten("warning: " + strings.Join(m.text.warnings, "; "))
	}
	if m.serving != nil {
		line.Active = m.serving.source.Revision
	}
	if tally, shadow := r.set.Tallies()[m.name]; shadow {
		line.Shadow = &tally
	}
	r.mu.Lock()
	err := r.blocked[m.name]
	r.mu.Unlock()
	if m.text.err != nil {
		line.Error = status.Shorten(decision.Headline(m.text.err))
		if err != nil && !errors.Is(err, errNotLoaded) {
			line.Error += "; and " + status.Shorten(decision.Headline(err))
		}
	}
	if waiting := cmp.Or(m.text.waiting, err); m.text.err == nil && waiting != nil && !errors.Is(waiting, errNotLoaded) {
		line.Waiting = status.Shorten(decision.Headline(waiting))
	}
	r.self.edit(func(all *status.Report) { all.Modules[m.name] = line })
}

func (r *Registry) save(ctx context.Context, module string, from *store.Entry, rev *revision) error {
	return r.histories.Save(ctx, module, from, rev.point, rev.source, r.host.Clock.Now())
}

// unpin ends a rollback whose text has changed, even to one that does not load.
func (r *Registry) unpin(ctx context.Context, module string, from *store.Entry) error {
	if h := r.cachedHistory(module); h == nil || h.Pinned == "" || h.Pins(from.Fingerprint) || from.Module == "" {
		return nil
	}
	return r.histories.EndRollback(ctx, module)
}
