// Package dryrun lists a cluster's live objects for `engine diff` and `engine explain`, and writes nothing.
// Each controller puts those objects through its own observe and check steps.
package dryrun

import (
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const pageSize = 1000

// Target identifies one object.
type Target struct {
	Resource        schema.GroupResource
	Namespace, Name string
}

// Walk is one pass over the cluster's objects. Its functions may be called concurrently.
type Walk struct {
	Host *kube.Host
	Set  *decision.Set
	// Only is nil to ask about every object.
	Only *Target
	// Progress is called after each page, with the number of objects of the resource read so far.
	Progress func(resource string, read int)
	// Skip is called for an object that the modules cannot be asked about, with the reason.
	Skip func(decision.Subject, error)
}

// Namespace returns the namespace to list, or "" for all namespaces.
func (w *Walk) Namespace() string {
	if w.Only == nil {
		return ""
	}
	return w.Only.Namespace
}

// Wants reports whether objects of a resource, such as pods or jobs.batch, are asked about.
func (w *Walk) Wants(resource string) bool {
	return w.Only == nil || w.Only.Resource.String() == resource
}

// List is the List method of a typed client.
type List[L kruntime.Object] func(context.Context, metav1.ListOptions) (L, error)

// Labelled narrows a list by a label selector.
func Labelled[L kruntime.Object](list List[L], selector string) List[L] {
	return func(ctx context.Context, options metav1.ListOptions) (L, error) {
		options.LabelSelector = selector
		return list(ctx, options)
	}
}

// Ask calls ask, concurrently, for each object of a resource that is asked
// about. A module's error is in the trial, so it does not end the walk.
func Ask[T metav1.Object, L kruntime.Object](
	ctx context.Context, w *Walk, resource string, list List[L], ask func(context.Context, T) error,
) error {
	if !w.Wants(resource) {
		return nil
	}
	var options metav1.ListOptions
	if w.Only != nil {
		options.FieldSelector = "metadata.name=" + w.Only.Name
	}
	group, groupCtx := errgroup.WithContext(ctx)
	objects := make(chan T, pageSize)
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for obj := range objects {
				if err := Tolerate(ask(groupCtx, obj)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(objects)
		return each(groupCtx, w, resource, list, options, func(obj kruntime.Object) error {
			select {
			case objects <- obj.(T):
			case <-groupCtx.Done():
			}
			return groupCtx.Err()
		})
	})
	return group.Wait()
}

// Tolerate returns nil for a module's error, which the trial already records, and any other error unchanged.
func Tolerate(err error) error {
	if decision.Held(err) {
		return nil
	}
	return err
}

// Fill lists a resource into a cache, for a lister of the objects that modules' inputs refer to.
func Fill[L kruntime.Object](ctx context.Context, w *Walk, resource string, list List[L]) (cache.Indexer, error) {
	all := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	return all, each(ctx, w, resource, list, metav1.ListOptions{}, func(obj kruntime.Object) error { return all.Add(obj) })
}

// Namespaces lists all namespaces into a cache.
func (w *Walk) Namespaces(ctx context.Context) (kube.Namespaces, error) {
	all, err := Fill(ctx, w, "namespaces", w.Host.Client.CoreV1().Namespaces().List)
	return kube.Namespaces{Cached: corelisters.NewNamespaceLister(all), Live: w.Host.Client}, err
}

// Nodes lists all nodes into a cache.
func (w *Walk) Nodes(ctx context.Context) (corelisters.NodeLister, error) {
	all, err := Fill(ctx, w, "nodes", w.Host.Client.CoreV1().Nodes().List)
	return corelisters.NewNodeLister(all), err
}

// each visits the objects of a list, page by page. It trims them as the controllers' caches do, so that the inputs are the same.
func each[L kruntime.Object](
	ctx context.Context, w *Walk, resource string, list List[L], options metav1.ListOptions, visit func(kruntime.Object) error,
) error {
	read := 0
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (kruntime.Object, error) {
		page, err := list(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource, err)
		}
		read += meta.LenList(page)
		w.Progress(resource, read)
		return page, nil
	})
	pages.PageSize = pageSize
	return pages.EachListItem(ctx, options, func(obj kruntime.Object) error {
		_, _ = kube.Trim(obj) // it does not fail
		return visit(obj)
	})
}
