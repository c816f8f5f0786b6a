package registry

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/loop"
)

// unloadDelay lets a tool delete a ConfigMap and create it again without a
// moment in which the module is missing.
const unloadDelay = 10 * time.Second

// retire unloads a module that has had no ConfigMap for unloadDelay. A replica
// that starts meanwhile stays blocked until then: it cannot tell whether the
// module is coming back or went long ago.
func (r *Registry) retire(ctx context.Context, m *module) (loop.Result, error) {
	kept := r.cached(historyName(m.name))
	if m.serving != nil || kept != nil {
		if m.missingSince.IsZero() {
			m.missingSince = r.host.Clock.Now()
			r.host.Log.Info("a module's ConfigMap is gone; waiting in case it comes back", "module", m.name, "wait", unloadDelay)
		}
		if left := unloadDelay - r.host.Clock.Since(m.missingSince); left > 0 {
			return loop.Result{After: left}, nil
		}
		if err := r.confirmGone(ctx, m.name, kept); err != nil {
			return loop.Result{}, err
		}
	}
	if kept != nil {
		if err := r.configMaps.Delete(ctx, kept.Name, loop.Exactly(kept)); loop.UnlessGone(err) != nil {
			return loop.Result{}, err
		}
	}
	r.swap(m, nil, nil)
	r.noteLack(m, nil)
	r.mu.Lock()
	delete(r.modules, m.name)
	r.mu.Unlock()
	r.block(m.name, nil)
	r.self.edit(func(all *report) { delete(all.Modules, m.name) })
	return loop.Result{}, r.self.publish(ctx, false)
}

// confirmGone asks the API server, since a stalled watch looks like a deletion.
func (r *Registry) confirmGone(ctx context.Context, module string, kept *entry) error {
	queries := []metav1.ListOptions{{FieldSelector: "metadata.name=" + module, LabelSelector: pointLabel + ",!" + moduleLabel}}
	if validation.IsValidLabelValue(module) == nil {
		queries = append(queries, metav1.ListOptions{LabelSelector: pointLabel + "," + moduleLabel + "=" + module})
	}
	if kept != nil && kept.history != nil {
		queries = append(queries, metav1.ListOptions{FieldSelector: "metadata.name=" + kept.history.Source, LabelSelector: "!" + pointLabel})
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
