package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Reader has cached and live reads, and no writes. A controller builds its questions from a Reader alone.
// In the server the cached reads come from informers, and in a dry run from paged lists.
type Reader interface {
	// Cached returns the store of a source's objects. It is empty until the Reader's owner fills it.
	// It has cache.NamespaceIndex if the source is namespaced.
	Cached(Source) cache.Indexer
	Live() Live
}

// Live reads from the API server. Use Fetch and Each, which return typed objects.
type Live interface {
	Get(ctx context.Context, query Query, name string) (runtime.Object, error)
	// List returns one page. It takes the selectors from the query.
	List(ctx context.Context, query Query, options metav1.ListOptions) (runtime.Object, error)
	// Discover lists the kinds that the API server serves. A group that fails is recorded in Failed, and is not an error.
	Discover() (Catalog, error)
	// ServerVersion returns the API server's version, or the version that it emulates. A version that is too old is an error.
	ServerVersion() (*version.Version, error)
}

// Fetch reads one object from the API server.
func Fetch[T cache.Object](ctx context.Context, live Live, r Resource[T], name string) (none T, _ error) {
	whole, err := live.Get(ctx, r.Query, name)
	if err != nil {
		return none, err
	}
	obj, err := r.keep(whole)
	if err != nil {
		return none, err
	}
	return obj.(T), nil
}

// pageSize is how many objects one request of Each reads.
const pageSize = 1000

// Each visits a resource's objects as the API server has them now. It holds only a few pages in memory.
func Each[T cache.Object](ctx context.Context, live Live, r Resource[T], visit func(T) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := live.List(ctx, r.Query, options)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", r.Name(), err)
		}
		return page, nil
	})
	pages.PageSize = pageSize
	// Each object is allocated by itself. Otherwise one that is kept would keep its whole page in memory.
	return pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(whole runtime.Object) error {
		obj, err := r.keep(whole)
		if err != nil {
			return err
		}
		return visit(obj.(T))
	})
}

// FetchAll returns a resource's objects as the API server has them now.
func FetchAll[T cache.Object](ctx context.Context, live Live, r Resource[T]) (all []T, err error) {
	err = Each(ctx, live, r, func(obj T) error {
		all = append(all, obj)
		return nil
	})
	return all, err
}

// NewStore returns an empty store of the sort that Reader.Cached returns.
func NewStore(source Source) cache.Indexer {
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexersOf(source))
}

func indexersOf(source Source) cache.Indexers {
	if source.Scope == ClusterScoped {
		return cache.Indexers{}
	}
	return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
}
