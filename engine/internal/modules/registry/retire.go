package registry

import (
	"context"
	"time"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

// unloadDelay lets a tool delete a ConfigMap and create it again without a
// moment in which the module is missing.
const unloadDelay = 10 * time.Second

// deletedHistoryLife is how long a deleted module's history is kept. If the module is
// recreated with a broken text in that time, its last good revision serves.
const deletedHistoryLife = 24 * time.Hour

// retire unloads a module that has had no ConfigMap for unloadDelay. A replica
// that starts meanwhile stays blocked until then: it cannot tell whether the
// module is about to be recreated, or was deleted long ago.
func (r *Registry) retire(ctx context.Context, m *module) (kube.Result, error) {
	kept := r.cached(store.HistoryName(m.name))
	// A module that never loaded has no history, but may be holding every deletion at its point.
	wasSeen := m.serving != nil || m.text.fingerprint != ""
	hasLiveHistory := kept != nil && !kept.History.IsDeleted()
	if wasSeen || hasLiveHistory {
		if m.missingSince.IsZero() {
			m.missingSince = r.host.Clock.Now()
			r.host.Log.Info("a module's ConfigMap is gone; waiting in case it comes back", "module", m.name, "wait", unloadDelay)
		}
		if left := unloadDelay - r.host.Clock.Since(m.missingSince); left > 0 {
			return kube.Result{After: left}, nil
		}
		if err := r.store.ConfirmGone(ctx, m.name, r.cachedHistory(m.name)); err != nil {
			return kube.Result{}, err
		}
	}
	result, err := r.expireHistory(ctx, kept)
	if err != nil {
		return kube.Result{}, err
	}

	r.swap(m, nil, nil)
	r.set.SetUnloaded(m.name, "")
	r.noteLack(m, nil)
	r.mu.Lock()
	delete(r.modules, m.name)
	r.mu.Unlock()
	r.block(m.name, nil)
	r.self.edit(func(all *status.Report) { delete(all.Modules, m.name) })
	return result, r.self.publish(ctx, onlyIfChanged)
}

// expireHistory marks the history of a deleted module, and deletes it deletedHistoryLife later.
func (r *Registry) expireHistory(ctx context.Context, kept *store.Entry) (kube.Result, error) {
	if kept == nil {
		return kube.Result{}, nil
	}
	now := r.host.Clock.Now()
	if h := kept.History; h != nil && !h.IsDeleted() {
		return kube.Result{}, r.histories.SetDeleted(ctx, kept, now)
	} else if h != nil && now.Sub(h.Deleted) < deletedHistoryLife {
		return r.host.At(h.Deleted.Add(deletedHistoryLife)), nil
	}
	return kube.Result{}, kube.IgnoreNotFound(r.configMaps.Delete(ctx, kept.Name, kube.Exactly(kept)))
}
