package kube

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// minPruneSize is how many writes are remembered before the first of them is forgotten.
// A write that the store already has is kept that long, so that IsOwnWrite still knows its event.
const minPruneSize = 64

// ownWrites has the objects that the API server returned to us, for as long as the store is behind them.
// The store has caught up with a write once it has seen that resourceVersion, even if the object was deleted since.
// A nil *ownWrites has no objects.
type ownWrites[T cache.Object] struct {
	store cache.Store

	mu      sync.RWMutex
	objects map[string]T
	pruneAt int
}

// isOlder reports whether resourceVersion a comes before b. An empty a is that of a store that has seen nothing.
func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return a == "" || (err == nil && order < 0)
}

func versionOf[T cache.Object](obj T) string {
	accessor, _ := meta.Accessor(obj) // the store could not have made a key for an object without metadata
	return accessor.GetResourceVersion()
}

func keyOf[T cache.Object](obj T) string {
	return cache.NewObjectName(obj.GetNamespace(), obj.GetName()).String()
}

func (w *ownWrites[T]) remember(obj T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.objects) >= w.pruneAt {
		seen := w.store.LastStoreSyncResourceVersion()
		maps.DeleteFunc(w.objects, func(_ string, written T) bool { return !isOlder(seen, versionOf(written)) })
		w.pruneAt = 2*len(w.objects) + minPruneSize
	}
	key := keyOf(obj)
	if earlier, found := w.objects[key]; !found || isOlder(versionOf(earlier), versionOf(obj)) {
		w.objects[key] = obj
	}
}

func (w *ownWrites[T]) last(key string) (obj T, found bool) {
	if w == nil {
		return obj, false
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	obj, found = w.objects[key]
	return obj, found
}

// pending returns our last write of an object, if the store has not seen it yet.
func (w *ownWrites[T]) pending(key string) (obj T, found bool) {
	obj, found = w.last(key)
	return obj, found && isOlder(w.store.LastStoreSyncResourceVersion(), versionOf(obj))
}

// lock keeps the remembered writes as they are until unlock is called.
func (w *ownWrites[T]) lock() (unlock func()) {
	if w == nil {
		return func() {}
	}
	w.mu.RLock()
	return w.mu.RUnlock
}

// newest returns the later of a cached object and our last write of it. The caller holds the lock.
func (w *ownWrites[T]) newest(cached T) T {
	if w == nil || len(w.objects) == 0 {
		return cached
	}
	if written, found := w.objects[keyOf(cached)]; found && isOlder(versionOf(cached), versionOf(written)) {
		return written
	}
	return cached
}
