// Package garbage deletes objects whose owners are gone, in the stock controller's
// place, unless the modules on garbage.collect keep them or put that off.
//
// The caches only ever say that an owner is there. That it is gone, a live read
// must say; and a dependent is deleted only in the version that was judged.
package garbage

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/lru"

	"github.com/trimtab/trimtab/engine/internal/controller/hold"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

const (
	// qpsFactor is the stock controller's, so that one --kube-api-qps means the same.
	qpsFactor = 2
	// remembered is how many owners each memory holds. One that is forgotten costs a read.
	remembered = 10_000
)

// Options are the controller's settings.
type Options struct {
	Workers int
	// HoldAfterUnload is how long a hold with no deadline stands without its module.
	HoldAfterUnload time.Duration
}

// Controller is the garbage collector.
type Controller struct {
	host       *kube.Host
	point      *decision.Point[sdk.GarbageCollectInput, sdk.GarbageCollectAnswer]
	client     metadata.Interface
	namespaces kube.Namespaces
	canary     *kube.Canary
	graph      *graph
	options    Options
	holds      *hold.Tracker
	detached   *detachedRecords
	catalog    atomic.Pointer[kube.Catalog]

	deletions, orphanings *kube.Queue[types.UID]
	discoveries           *kube.Queue[struct{}]
	failedDiscoveries     prometheus.Counter

	// absent has the references that a live read found dead, which is for good.
	absent *lru.Cache
	// departed has the owners that a watch saw deleted, and orphaning those that were to leave their dependents.
	departed, orphaning *lru.Cache
	reading             singleflight.Group

	monitoring sync.WaitGroup
	mu         sync.Mutex
	monitors   map[kube.Kind]*monitor
}

// New asks for the point. The caches are filled by Lead.
func New(host *kube.Host, set *decision.Set, options Options) (c *Controller, err error) {
	if options.Workers < 1 {
		return nil, errors.New("--concurrent-gc-syncs must be at least 1")
	}
	c = &Controller{
		host: host, point: decision.Serve(set, points.GarbageCollect()), graph: newGraph(), monitors: map[kube.Kind]*monitor{},
		options: options, detached: newDetachedRecords(host),
		absent: lru.New(remembered), departed: lru.New(remembered), orphaning: lru.New(remembered),
		failedDiscoveries: promauto.With(host.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "garbagecollector_controller_resources_sync_error_total", Help: "Times that the kinds could not all be discovered or listed.",
		}),
	}
	c.point.RequireAllModules()
	c.holds = hold.NewTracker(host, hold.Options{
		Point: points.GarbageCollect().Point, AfterUnload: options.HoldAfterUnload, HowToEnd: "delete the object",
		DelayReason: "CollectionDelayed", DelayFormat: "its owners are gone; it goes at %s unless its ownerReferences are removed",
	})
	if c.client, err = host.Metadata(qpsFactor); err != nil {
		return nil, err
	}
	c.deletions = kube.NewQueue(host, kube.QueueOptions{Name: "garbage_collector_attempt_to_delete", Workers: options.Workers}, c.reconcile)
	c.orphanings = kube.NewQueue(host, kube.QueueOptions{Name: "garbage_collector_attempt_to_orphan", Workers: options.Workers, RetryMax: rediscovery}, c.orphan)
	c.canary = host.NewCanary(kube.CanaryOptions{Controller: "garbage", Stock: "-garbage-collector-controller", Probe: &probe{host: host}, Changed: c.revisit})
	c.point.OnChange(c.revisit)
	c.namespaces = host.WatchNamespaces(func(string) {
		if !c.point.Empty() {
			c.revisit()
		}
	})
	return c, nil
}

// Lead is for the leader, and works until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	held, err := c.detached.load(ctx)
	if err != nil {
		return err
	}
	for _, uid := range held {
		c.deletions.Add(uid)
	}

	defer c.monitoring.Wait()
	first := make(chan struct{})
	found := sync.OnceFunc(func() { close(first) })
	c.discoveries = kube.NewQueue(c.host, kube.QueueOptions{Name: "garbage_collector_kinds", RetryStart: time.Second, RetryMax: rediscovery},
		func(context.Context, struct{}) (kube.Result, error) {
			err := c.discover(ctx)
			if err == nil {
				found()
			}
			return kube.Result{After: rediscovery}, err
		})
	c.discoveries.Add(struct{}{})
	kube.Together(ctx, c.discoveries.Run, c.canary.Run, func(ctx context.Context) {
		select {
		case <-ctx.Done():
			return
		case <-first:
		}
		c.awaitMonitors(ctx)
		c.host.MarkRunning("garbage")
		kube.Together(ctx, c.deletions.Run, c.orphanings.Run)
	})
	return nil
}

// revisit queues all that is not plainly owned.
func (c *Controller) revisit() {
	for _, it := range c.graph.unsettled() {
		if it.orphans {
			c.orphanings.AddBehind(it.uid)
		} else {
			c.deletions.AddBehind(it.uid)
		}
	}
}
