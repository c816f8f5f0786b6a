package registry

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/kube"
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
	kept := r.cached(HistoryName(m.name))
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
		if err := r.confirmGone(ctx, m.name, kept); err != nil {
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
	r.self.edit(func(all *Report) { delete(all.Modules, m.name) })
	return result, r.self.publish(ctx, onlyIfChanged)
}

// expireHistory marks the history of a deleted module, and deletes it deletedHistoryLife later.
func (r *Registry) expireHistory(ctx context.Context, kept *Entry) (kube.Result, error) {
	if kept == nil {
		return kube.Result{}, nil
	}
	now := r.host.Clock.Now()
	if h := kept.History; h != nil && !h.IsDeleted() {
		return kube.Result{}, r.setDeleted(ctx, kept, now)
	} else if h != nil && now.Sub(h.Deleted) < deletedHistoryLife {
		return r.host.At(h.Deleted.Add(deletedHistoryLife)), nil
	}
	return kube.Result{}, kube.IgnoreNotFound(r.configMaps.Delete(ctx, kept.Name, kube.Exactly(kept)))
}

// setDeleted records when a module was deleted. A zero time means that the module exists again.
// The write fails if the history has changed since it was cached.
func (r *Registry) setDeleted(ctx context.Context, kept *Entry, at time.Time) error {
	h, cm, err := r.liveHistory(ctx, kept.History.Module)
	if err != nil || cm == nil {
		return err
	}
	h.Deleted = at.UTC()
	cm.ResourceVersion = kept.ResourceVersion
	cm.Data = map[string]string{historyKey: encode(*h)}
	_, err = r.configMaps.Update(ctx, cm, metav1.UpdateOptions{})
	return err
}

// confirmGone asks the API server, since a stalled watch looks like a deletion.
func (r *Registry) confirmGone(ctx context.Context, module string, kept *Entry) error {
	queries := []metav1.ListOptions{{FieldSelector: "metadata.name=" + module, LabelSelector: PointLabel + ",!" + ModuleLabel}}
	if validation.IsValidLabelValue(module) == nil {
		queries = append(queries, metav1.ListOptions{LabelSelector: PointLabel + "," + ModuleLabel + "=" + module})
	}
	if kept != nil && kept.History != nil && !kept.History.IsDeleted() {
		queries = append(queries, metav1.ListOptions{FieldSelector: "metadata.name=" + kept.History.Source, LabelSelector: "!" + PointLabel})
	}
	for _, query := range queries {
		found, err := r.configMaps.List(ctx, query)
		if err != nil {
			return err
		}
		if len(found.Items) > 0 {
			return fmt.Errorf("the cache has yet to show ConfigMap %s", found.Items[0].Name)
		}
	}
	return nil
}
