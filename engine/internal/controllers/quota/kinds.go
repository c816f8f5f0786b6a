package quota

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// served is a kind as discovery gives it.
type served struct {
	schema.GroupVersionResource
	Kind string
}

// kind is a cache of the objects of a kind that some quota counts.
type kind struct {
	name kindName
	served
	informer cache.SharedIndexInformer
	// stop is nil for an informer that other controllers share.
	stop context.CancelFunc
	// listError is the last error in filling the cache.
	listError atomic.Pointer[error]
}

func (k *kind) gvk() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind) }

// kinds starts a cache for each kind when a quota first needs it. Only the leader starts caches.
type kinds struct {
	host     *kube.Host
	metadata metadata.Interface
	changed  func(k kindName, was, is metav1.Object)
	running  sync.WaitGroup

	mu sync.Mutex
	// ctx stops the caches when it ends.
	ctx     context.Context
	catalog map[kindName]served
	// discovered is false until discovery has been read. Until then the catalog has only pods, Services and claims.
	discovered bool
	watched    map[kindName]*kind
}

func newKinds(host *kube.Host, changed func(kindName, metav1.Object, metav1.Object)) (*kinds, error) {
	client, err := host.Metadata(1)
	core := func(k kindName, kind string) served {
		return served{corev1.SchemeGroupVersion.WithResource(string(k)), kind}
	}
	catalog := map[kindName]served{
		pods:     core(pods, "Pod"),
		services: core(services, "Service"),
		claims:   core(claims, "PersistentVolumeClaim"),
	}
	return &kinds{host: host, metadata: client, changed: changed, watched: map[kindName]*kind{}, catalog: catalog}, err
}

// isShared reports whether the kind's informer is shared with other controllers.
func isShared(k kindName) bool { return k == pods || k == services || k == claims }

// lookUp finds a kind in the catalog. sure is false if the kind is missing and discovery has not been read yet.
func (ks *kinds) lookUp(k kindName) (s served, exists, sure bool) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	s, exists = ks.catalog[k]
	return s, exists, exists || ks.discovered
}

func (ks *kinds) names() []kindName {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return slices.Sorted(maps.Keys(ks.catalog))
}

// discover reads the kinds that can be counted, and reports whether they changed.
func (ks *kinds) discover() (changed bool, err error) {
	catalog, err := ks.host.Discover()
	if err != nil {
		return false, err
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	// Keep the kinds of a group whose discovery failed. Its API server may be down only briefly.
	next := maps.Clone(ks.catalog)
	maps.DeleteFunc(next, func(k kindName, s served) bool {
		return !isShared(k) && catalog.Failed[s.GroupVersion()] == nil
	})
	for _, k := range catalog.Preferred {
		if k.Namespaced && k.Can("create", "list", "watch", "delete") && !k.IsEvent() {
			next[kindName(k.Name())] = served{k.GroupVersionResource, k.Kind}
		}
	}
	changed = !ks.discovered || !maps.Equal(next, ks.catalog)
	ks.catalog = next
	ks.discovered = true
	return changed, nil
}

// watch returns a kind's cache, which may still be filling, or nil if there is no such kind.
func (ks *kinds) watch(name kindName) *kind {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	s, exists := ks.catalog[name]
	if k := ks.watched[name]; k != nil || !exists {
		return k
	}

	k := &kind{name: name, served: s}
	core := ks.host.Informers.Core().V1()
	byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	switch {
	case name == pods:
		k.informer = core.Pods().Informer()
	case name == services:
		k.informer = core.Services().Informer()
	case name == claims:
		k.informer = core.PersistentVolumeClaims().Informer()
	case name == deviceClaims && s.Version == "v1":
		k.informer = resourceinformers.NewResourceClaimInformer(ks.host.Client, "", 0, byNamespace)
	default:
		k.informer = metadatainformer.NewFilteredMetadataInformer(ks.metadata, s.GroupVersionResource, "", 0, byNamespace, nil).Informer()
	}

	// This fails only for a shared informer that has already started. That one has synced, so it needs no handler.
	_ = k.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		k.listError.Store(&err)
		cache.DefaultWatchErrorHandler(ctx, r, err)
	})
	kube.WatchObjects(k.informer, func(was, is metav1.Object) { ks.changed(name, was, is) })
	ks.watched[name] = k
	if isShared(name) {
		ks.host.Informers.StartWithContext(ks.ctx)
		return k
	}

	// The informer is new and has not started, so this cannot fail.
	_ = k.informer.SetTransform(func(obj any) (any, error) {
		if meta, ok := obj.(metav1.Object); ok && name == secrets {
			meta.SetAnnotations(nil)
		}
		return kube.Trim(obj)
	})
	ctx, stop := context.WithCancel(ks.ctx)
	k.stop = stop
	ks.running.Go(func() { k.informer.RunWithContext(ctx) })
	return k
}

// objects returns a kind's cache, or an empty one if no quota counts that kind.
func (ks *kinds) objects(name kindName) cache.Indexer {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.watched[name]; k != nil {
		return k.informer.GetIndexer()
	}
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}

// keepOnly stops the caches that are not needed, or whose kind has changed.
func (ks *kinds) keepOnly(needed sets.Set[kindName]) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	for name, k := range ks.watched {
		if k.stop != nil && (!needed.Has(name) || ks.catalog[name] != k.served) {
			k.stop()
			delete(ks.watched, name)
		}
	}
}
