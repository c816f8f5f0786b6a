package quota

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// served is a kind as discovery gives it.
type served struct {
	schema.GroupVersionResource
	Kind string
}

// resource returns what is kept of the kind's objects. For a kind with no keys of its own, that is the metadata.
func (s served) resource() kube.Resource[metav1.Object] {
	name := kindName(s.GroupResource().String())
	switch {
	case name == pods:
		return kube.AsObjects(kube.Pods())
	case name == services:
		return kube.AsObjects(kube.Services())
	case name == claims:
		return kube.AsObjects(kube.Claims())
	case name == deviceClaims && s.Version == "v1":
		return kube.AsObjects(deviceClaimResource())
	}
	return kube.Keep(kube.MetadataOf(s.GroupVersionResource, kube.Namespaced), func(obj *metav1.PartialObjectMetadata) metav1.Object {
		if name == secrets {
			obj.Annotations = nil // Tools copy a Secret's data into them.
		}
		return obj
	})
}

// countable returns the kinds that a quota can count.
func countable(catalog kube.Catalog) map[kindName]served {
	all := map[kindName]served{}
	for _, k := range catalog.Preferred {
		if k.Namespaced && k.Can("create", "list", "watch", "delete") && !k.IsEvent() {
			all[kindName(k.Name())] = served{k.GroupVersionResource, k.Kind}
		}
	}
	return all
}

// kind is the objects of a kind that some quota counts.
type kind struct {
	name kindName
	served
	objects kube.Lister[metav1.Object]
	// cache keeps objects up to date. stop is nil if other controllers share it.
	cache *kube.Cache[metav1.Object]
	stop  context.CancelFunc
}

func (k *kind) gvk() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind) }

// kinds starts a cache for each kind when a quota first needs it. Only the leader starts caches.
type kinds struct {
	host    *kube.Host
	shared  *kube.Caches
	changed func(k kindName, was, is metav1.Object)
	running sync.WaitGroup

	mu sync.Mutex
	// ctx stops the caches when it ends.
	ctx     context.Context
	catalog map[kindName]served
	// discovered is false until discovery has been read. Until then the catalog has only pods, Services and claims.
	discovered bool
	watched    map[kindName]*kind
}

func newKinds(host *kube.Host, changed func(kindName, metav1.Object, metav1.Object)) *kinds {
	core := func(k kindName, kind string) served {
		return served{corev1.SchemeGroupVersion.WithResource(string(k)), kind}
	}
	catalog := map[kindName]served{
		pods:     core(pods, "Pod"),
		services: core(services, "Service"),
		claims:   core(claims, "PersistentVolumeClaim"),
	}
	return &kinds{host: host, shared: host.NewCaches(), changed: changed, watched: map[kindName]*kind{}, catalog: catalog}
}

// isShared reports whether the kind's cache is shared with other controllers.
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
	catalog, err := ks.host.Live.Discover()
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
	maps.Copy(next, countable(catalog))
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
	if isShared(name) {
		k.cache = kube.Shared(ks.shared, s.resource())
		ks.shared.Start()
	} else {
		k.cache = kube.Private(ks.host, s.resource())
		ctx, stop := context.WithCancel(ks.ctx)
		k.stop = stop
		ks.running.Go(func() { k.cache.Run(ctx) })
	}
	k.objects = k.cache.Lister
	k.cache.Watch(func(was, is metav1.Object) { ks.changed(name, was, is) })
	ks.watched[name] = k
	return k
}

// ifWatched returns a kind's cache, or nil if no quota counts that kind.
func (ks *kinds) ifWatched(name kindName) *kind {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return ks.watched[name]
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
