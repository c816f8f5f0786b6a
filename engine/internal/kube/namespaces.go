package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Namespaces looks up the Namespace object that most points have in their input.
type Namespaces struct {
	Cached corelisters.NamespaceLister
	// Live is used for a namespace that is not in the cache.
	Live kubernetes.Interface
	// Synced is nil if no informer is behind Cached.
	Synced cache.DoneChecker
}

// WatchNamespaces calls changed when a namespace's labels or annotations change,
// because the modules may then decide differently about the objects in it.
func (h *Host) WatchNamespaces(changed func(name string)) Namespaces {
	informer := h.Informers.Core().V1().Namespaces()
	synced := Watch(informer.Informer(), func(was, is *corev1.Namespace) {
		if was != nil && is != nil && !SameMetadata(was, is) {
			changed(is.Name)
		}
	})
	return Namespaces{Cached: informer.Lister(), Live: h.Client, Synced: synced}
}

// Get returns a namespace, even one that is too new to be in the cache.
func (n Namespaces) Get(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := CachedOrLive(ctx, n.Cached.Get, n.Live.CoreV1().Namespaces().Get, name)
	if err != nil {
		return nil, fmt.Errorf("read the namespace: %w", err)
	}
	return namespace, nil
}
