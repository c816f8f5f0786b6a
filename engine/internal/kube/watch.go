package kube

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Watch calls changed for each event of an informer. The first argument is nil for a new
// object, and the second is nil for a deleted one. The result is done once changed has
// seen every object of the initial list.
func Watch[T any](informer cache.SharedInformer, changed func(was, is *T)) cache.DoneChecker {
	return watch(informer, changed)
}

// WatchObjects is Watch for an informer of any kind.
func WatchObjects(informer cache.SharedInformer, changed func(was, is metav1.Object)) {
	watch(informer, changed)
}

func watch[T any](informer cache.SharedInformer, changed func(was, is T)) cache.DoneChecker {
	var none T
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(old, obj any) { changed(old.(T), obj.(T)) },
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			if was, ok := obj.(T); ok {
				changed(was, none)
			}
		},
	})
	if err != nil {
		return informer.HasSyncedChecker() // the informer has stopped
	}
	return registration.HasSyncedChecker()
}

// Indexed returns the objects that have the key in one of the informer's indexes.
func Indexed[T any](informer cache.SharedIndexInformer, index, key string) []*T {
	found, _ := informer.GetIndexer().ByIndex(index, key) // the only error is for an unknown index
	objects := make([]*T, len(found))
	for i, obj := range found {
		objects[i] = obj.(*T)
	}
	return objects
}

// Index adds an index to an informer that has not started.
func Index[T any](informer cache.SharedIndexInformer, index string, keys func(*T) []string) error {
	return informer.AddIndexers(cache.Indexers{index: func(obj any) ([]string, error) { return keys(obj.(*T)), nil }})
}

// CachedOrLive reads an object from the cache. If that fails it asks the API server, because the cache may be stale.
func CachedOrLive[T any](
	ctx context.Context, cached func(string) (*T, error), live func(context.Context, string, metav1.GetOptions) (*T, error), name string,
) (*T, error) {
	if obj, err := cached(name); err == nil {
		return obj, nil
	}
	return live(ctx, name, metav1.GetOptions{})
}

// Each visits the live objects of a client's List, a page at a time.
func Each[T metav1.Object, L runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), visit func(T) error,
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(obj runtime.Object) error { return visit(obj.(T)) })
}

// WorkLabel marks the objects that record a controller's work in progress.
// They change too often for the registry to watch them.
const WorkLabel = "trimtab.dev/work"

// SameMetadata reports whether two objects have the same labels and annotations.
func SameMetadata(a, b metav1.Object) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}
