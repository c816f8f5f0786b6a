package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Namespaces is for the namespace that most points have in their input.
type Namespaces struct {
	Cached corelisters.NamespaceLister
	// Live is asked about one that the cache lacks.
	Live kubernetes.Interface
	// Synced is nil if no informer is behind Cached.
	Synced cache.DoneChecker
}

// WatchNamespaces calls changed for a namespace whose labels or annotations
// have, since the modules may then decide otherwise about what is in it.
func (h *Host) WatchNamespaces(changed func(name string)) Namespaces {
	informer := h.Informers.Core().V1().Namespaces()
	synced := Watch(informer.Informer(), func(was, is *corev1.Namespace) {
		if was != nil && is != nil && !SameMetadata(was, is) {
			changed(is.Name)
		}
	})
	return Namespaces{Cached: informer.Lister(), Live: h.Client, Synced: synced}
}

// Get finds a namespace that is newer than the cache, too.
func (n Namespaces) Get(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := CachedOrLive(ctx, n.Cached.Get, n.Live.CoreV1().Namespaces().Get, name)
	if err != nil {
		return nil, fmt.Errorf("read the namespace: %w", err)
	}
	return namespace, nil
}
