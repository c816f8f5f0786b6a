// Package dryrun walks a cluster's live objects for `engine diff` and `engine
// explain`. It only lists. Each domain puts what it is given through the observe
// and check steps of its controller.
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

// Target is one object.
type Target struct {
	Resource        schema.GroupResource
	Namespace, Name string
}

// Walk is one walk. Its functions may be called concurrently.
type Walk struct {
	Host *kube.Host
	Set  *decision.Set
	// Only is nil to ask about every object.
	Only *Target
	// Progress hears how many objects of a resource have been read.
	Progress func(resource string, read int)
	// Skip hears of an object that cannot be asked about today.
	Skip func(decision.Subject, error)
}

// Namespace is the only one that matters, or empty for all.
func (r *Walk) Namespace() string {
	if r.Only == nil {
		return ""
	}
	return r.Only.Namespace
}

// Wants reports whether objects of a resource, such as pods or jobs.batch, are asked about.
func (r *Walk) Wants(resource string) bool {
	return r.Only == nil || r.Only.Resource.String() == resource
}

// List is a client's method of that name.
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
	ctx context.Context, r *Walk, resource string, list List[L], ask func(context.Context, T) error,
) error {
	if !r.Wants(resource) {
		return nil
	}
	var options metav1.ListOptions
	if r.Only != nil {
		options.FieldSelector = "metadata.name=" + r.Only.Name
	}
	group, working := errgroup.WithContext(ctx)
	objects := make(chan T, pageSize)
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for obj := range objects {
				if err := Tolerate(ask(working, obj)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(objects)
		return each(working, r, resource, list, options, func(obj kruntime.Object) error {
			select {
			case objects <- obj.(T):
			case <-working.Done():
			}
			return working.Err()
		})
	})
	return group.Wait()
}

// Tolerate drops a module's error.
func Tolerate(err error) error {
	if decision.Held(err) {
		return nil
	}
	return err
}

// Fill returns a cache for a lister, of objects that questions refer to.
func Fill[L kruntime.Object](ctx context.Context, r *Walk, resource string, list List[L]) (cache.Indexer, error) {
	all := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	return all, each(ctx, r, resource, list, metav1.ListOptions{}, func(obj kruntime.Object) error { return all.Add(obj) })
}

// Namespaces is Fill for them.
func (r *Walk) Namespaces(ctx context.Context) (kube.Namespaces, error) {
	all, err := Fill(ctx, r, "namespaces", r.Host.Client.CoreV1().Namespaces().List)
	return kube.Namespaces{Cached: corelisters.NewNamespaceLister(all), Live: r.Host.Client}, err
}

// Nodes is Fill for them.
func (r *Walk) Nodes(ctx context.Context) (corelisters.NodeLister, error) {
	all, err := Fill(ctx, r, "nodes", r.Host.Client.CoreV1().Nodes().List)
	return corelisters.NewNodeLister(all), err
}

// each trims objects as the controllers' caches do, so that inputs are the same.
func each[L kruntime.Object](
	ctx context.Context, r *Walk, resource string, list List[L], options metav1.ListOptions, visit func(kruntime.Object) error,
) error {
	read := 0
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (kruntime.Object, error) {
		page, err := list(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource, err)
		}
		read += meta.LenList(page)
		r.Progress(resource, read)
		return page, nil
	})
	pages.PageSize = pageSize
	return pages.EachListItem(ctx, options, func(obj kruntime.Object) error {
		_, _ = kube.Trim(obj) // it does not fail
		return visit(obj)
	})
}
