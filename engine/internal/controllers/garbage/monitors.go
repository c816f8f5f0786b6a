package garbage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	discoveryPeriod = 30 * time.Second
	// syncTimeout is how long the workers wait for a kind whose list neither succeeds nor fails.
	syncTimeout = 10 * time.Second
)

type monitor struct {
	kind   *kube.Kind
	stop   context.CancelFunc
	synced cache.DoneChecker
	failed atomic.Bool
}

func isCollected(k kube.Kind) bool { return k.Can("list", "watch", "delete") && !k.IsEvent() }

// discover starts and stops monitors, which run until ctx ends. A group whose discovery failed keeps its monitors.
func (c *Controller) discover(ctx context.Context) error {
	catalog, err := c.host.Live.Discover()
	if err != nil || len(catalog.Failed) > 0 {
		c.failedDiscoveries.Inc()
	}
	if err != nil {
		return err
	}
	before := c.catalog.Swap(&catalog)
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind, m := range c.monitors {
		if !slices.Contains(catalog.Preferred, kind) && catalog.Failed[kind.GroupVersion()] == nil {
			m.stop()
			delete(c.monitors, kind)
		}
	}
	for _, kind := range catalog.Preferred {
		if isCollected(kind) && c.monitors[kind] == nil {
			c.monitors[kind] = c.startMonitor(ctx, kind)
		}
	}
	if before != nil && !maps.Equal(before.Served, catalog.Served) {
		c.requeueAll()
	}
	return nil
}

func (c *Controller) startMonitor(ctx context.Context, kind kube.Kind) *monitor {
	ctx, stop := context.WithCancel(ctx)
	m := &monitor{kind: &kind, stop: stop}
	items := kube.Private(c.host, kube.Keep(kind.Metadata(), func(obj *metav1.PartialObjectMetadata) *item { return itemOf(m.kind, obj) }))
	items.OnError(func(err error) {
		failedBefore := m.failed.Swap(true)
		if !failedBefore && !items.HasSynced() {
			c.failedDiscoveries.Inc()
			c.host.Log.Warn("a kind cannot be listed, so its objects are not collected", "kind", kind.Name(), "error", err)
		}
	})
	m.synced = items.Watch(c.changed)
	c.monitoring.Go(func() {
		items.Run(kube.Unlogged(ctx))
		c.graph.forget(m.kind)
	})
	return m
}

// awaitMonitors waits until each monitor has synced or failed, but no longer than syncTimeout.
func (c *Controller) awaitMonitors(ctx context.Context) {
	const immediately = true
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, syncTimeout, immediately, func(context.Context) (bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, m := range c.monitors {
			if !cache.IsDone(m.synced) && !m.failed.Load() {
				return false, nil
			}
		}
		return true, nil
	})
}

// unsynced names the kinds whose objects the graph lacks.
func (c *Controller) unsynced() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind, m := range c.monitors {
		if !cache.IsDone(m.synced) {
			names = append(names, kind.Name())
		}
	}
	slices.Sort(names)
	return names
}

// changed handles every event of every monitor.
//  1. For a deleted object, remove it from the graph and queue its dependents.
//  2. For a new version, put it in the graph and queue the work that it needs.
//  3. Queue the former owners that are waiting for their dependents to be deleted.
func (c *Controller) changed(was, is *item) {
	switch it := cmp.Or(is, was); {
	case isProbe(it, c.host.Namespace):
		c.canary.Check()
		return
	case it.kind.Resource == "customresourcedefinitions" || it.kind.Resource == "apiservices":
		// Discovery shows the change a moment later.
		c.discoveries.AddAfter(struct{}{}, time.Second)
	}

	if was != nil && (is == nil || is.uid != was.uid) {
		c.graph.remove(was.uid)
		c.holdEnded(was.uid)
		if dependents := c.graph.dependentsOf(was.uid); dependents != nil {
			c.deletedOwners.Add(was.uid, was)
			c.queue(dependents)
		}
	}

	if is != nil {
		if is.orphaningDependents {
			c.orphaning.Add(is.uid, nil)
		}
		c.graph.put(is)
		if is.deletingDependents && (was == nil || !was.deletingDependents) {
			c.queue(c.graph.dependentsOf(is.uid))
		}
		switch {
		case is.orphaningDependents:
			c.orphanings.Add(is.uid)
		case !c.graph.isSettled(is):
			c.deletions.Add(is.uid)
		case was != nil && was.owners != nil:
			c.holdEnded(is.uid)
		}
		if was == nil || was.uid != is.uid {
			// This object may be the recreated owner of a held object.
			c.queue(c.graph.heldFor(is.name))
		}
	}

	if was == nil {
		return
	}
	for _, ref := range was.owners {
		if owner := c.graph.get(ref.UID); owner != nil && owner.deletingDependents {
			c.deletions.Add(owner.uid)
		}
	}
}

func (c *Controller) queue(items []*item) {
	for _, it := range items {
		c.deletions.Add(it.uid)
	}
}
