package kube

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

const permissionsRetry = 10 * time.Second

// tryList lists at most one object, to learn whether the engine can.
func (h *Host) tryList(ctx context.Context, q Query) error {
	q.encoding = metadataOnly
	_, err := h.cacheAPI.List(Unlogged(ctx), q, metav1.ListOptions{Limit: 1})
	return err
}

// Unlistable returns those of the resources that the engine is forbidden to list.
func (h *Host) Unlistable(ctx context.Context, resources ...schema.GroupVersionResource) (names []string) {
	for _, r := range resources {
		q := Query{GroupVersionResource: r}
		if apierrors.IsForbidden(h.tryList(ctx, q)) {
			names = append(names, q.Name())
		}
	}
	return names
}

// forbiddenReads records the lists and watches that the API server forbids. An informer only logs those, and waits.
type forbiddenReads struct {
	count *prometheus.CounterVec

	mu        sync.Mutex
	resources sets.Set[string]
}

func newForbiddenReads(metrics prometheus.Registerer) *forbiddenReads {
	count := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "trimtab_forbidden_reads_total",
		Help: "Lists and watches that the engine lacked the right to.",
	}, []string{"resource"})
	return &forbiddenReads{count: count, resources: sets.New[string]()}
}

// record takes the result of a list or a watch.
func (f *forbiddenReads) record(resource string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case apierrors.IsForbidden(err):
		f.resources.Insert(resource)
		f.count.WithLabelValues(resource).Inc()
	case err == nil, apierrors.IsNotFound(err):
		f.resources.Delete(resource)
	}
}

// forget removes a resource that is no longer read. Its kind may be gone, and the API server would still answer Forbidden.
func (f *forbiddenReads) forget(resource string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resources.Delete(resource)
	f.count.DeleteLabelValues(resource)
}

// Forbidden names the resources whose last list or watch was forbidden.
func (h *Host) Forbidden() []string {
	h.forbidden.mu.Lock()
	defer h.forbidden.mu.Unlock()
	return slices.Sorted(maps.Keys(h.forbidden.resources))
}
