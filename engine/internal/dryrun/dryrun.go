// Package dryrun lists a cluster's live objects for `engine diff` and `engine explain`, and writes nothing.
// Each controller puts those objects through the code that builds its questions in the server.
package dryrun

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// progressStep is how many objects are read between two reports of progress.
const progressStep = 1000

// Walk is one pass over the cluster's objects. It is the kube.Reader of a dry run.
type Walk struct {
	API   kube.Live
	Set   *decision.Set
	Clock clock.PassiveClock
	// EngineNamespace is where the modules are.
	EngineNamespace string
	// Only is nil to ask about every object.
	Only *Target
	// Progress is called now and then, with the number of objects of the resource read so far.
	Progress func(resource string, read int)
	// Skip is called for an object that the modules cannot be asked about, with the reason. It may be called concurrently.
	Skip func(decision.Subject, error)

	stores []*store
}

// store holds the objects that modules' inputs refer to.
type store struct {
	cache.Indexer
	source kube.Source
	filled bool
}

// NewWalk returns a Walk that reports neither its progress nor what it skips.
func NewWalk(live kube.Live, set *decision.Set, clock clock.PassiveClock, engineNamespace string) *Walk {
	return &Walk{
		API:             live,
		Set:             set,
		Clock:           clock,
		EngineNamespace: engineNamespace,
		Progress:        func(string, int) {},
		Skip:            func(decision.Subject, error) {},
	}
}

// Cached implements kube.Reader. Fill or Ask fills the store.
func (w *Walk) Cached(source kube.Source) cache.Indexer {
	for _, s := range w.stores {
		if s.source.Query == source.Query {
			return s.Indexer
		}
	}
	s := &store{Indexer: kube.NewStore(source), source: source}
	w.stores = append(w.stores, s)
	return s.Indexer
}

// Live implements kube.Reader.
func (w *Walk) Live() kube.Live { return w.API }

// Fill lists the objects of each store that is not filled yet. If one object is asked about, it lists only that one's namespace.
func (w *Walk) Fill(ctx context.Context) error {
	for _, s := range w.stores {
		if s.filled {
			continue
		}
		objects := kube.Resource[metav1.Object]{Source: s.source}
		if s.source.Scope == kube.Namespaced {
			objects = objects.In(w.Namespace())
		}
		if err := each(ctx, w, objects, func(obj metav1.Object) error { return s.Add(obj) }); err != nil {
			return err
		}
		s.filled = true
	}
	return nil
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

// Ask fills the stores, and then calls ask, concurrently, for each object of a resource that is asked about.
// A module's error is in the trial, so it does not end the walk.
func Ask[T cache.Object](ctx context.Context, w *Walk, resource kube.Resource[T], ask func(context.Context, T) error) error {
	if !w.Wants(resource.Name()) {
		return nil
	}
	if err := w.Fill(ctx); err != nil {
		return err
	}
	if w.Only != nil {
		resource = resource.In(w.Only.Namespace).Named(w.Only.Name)
	}

	group, groupCtx := errgroup.WithContext(ctx)
	objects := make(chan T, progressStep)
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
		return each(groupCtx, w, resource, func(obj T) error {
			select {
			case objects <- obj:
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

// each is kube.Each, with reports of progress.
func each[T cache.Object](ctx context.Context, w *Walk, resource kube.Resource[T], visit func(T) error) error {
	read := 0
	err := kube.Each(ctx, w.API, resource, func(obj T) error {
		read++
		if read%progressStep == 0 {
			w.Progress(resource.Name(), read)
		}
		return visit(obj)
	})
	if err == nil {
		w.Progress(resource.Name(), read)
	}
	return err
}
