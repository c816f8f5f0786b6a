// Package storage provisions and deletes volumes, on hostpath and on CSI
// drivers, and asks the modules on storage.provision about each claim.
//
// The controller never leaks a volume. It stores an intent before it asks a backend
// for a volume. It removes the intent only when the PersistentVolume exists, or when
// the backend has shown that no volume is left.
package storage

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// reloadIntentsPeriod is how often the intents are listed again, to find those that a former leader stored late.
const reloadIntentsPeriod = 5 * time.Minute

// Controller is the provision and delete loop.
type Controller struct {
	host      *kube.Host
	options   Options
	backends  *Backends
	point     *decision.Point[sdk.StorageProvisionInput, sdk.StorageProvisionAnswer]
	dynamic   dynamic.Interface
	metrics   *metrics
	identity  string
	contentOf func(context.Context, *corev1.PersistentVolumeClaim) (*content, error)

	claimCache, volumeCache, attachmentCache cache.SharedIndexInformer

	claims     corelisters.PersistentVolumeClaimLister
	volumes    corelisters.PersistentVolumeLister
	namespaces kube.Namespaces
	nodes      corelisters.NodeLister
	classes    storagelisters.StorageClassLister
	csiNodes   storagelisters.CSINodeLister

	// queue is keyed by volume name, so a volume is never created and deleted at the same time.
	queue    *kube.Queue[string]
	releases *kube.Queue[origin]
	intents  *intents
	// maybeServed holds the UIDs of waiting claims that may have been served already.
	maybeServed sync.Map
	// protecting serializes protect and release. Otherwise release could remove the finalizer that a new copy needs.
	protecting sync.Mutex
}

// New asks for the informers and the point. The caller starts the informers.
func New(host *kube.Host, set *decision.Set, backends *Backends, options Options) (*Controller, error) {
	client, err := dynamic.NewForConfig(host.REST)
	if err != nil {
		return nil, err
	}
	c := &Controller{
		host:     host,
		options:  options,
		backends: backends,
		dynamic:  client,
		point:    decision.Serve(set, points.StorageProvision()),
		identity: fmt.Sprintf("%d-%d", host.Clock.Now().UnixMilli(), rand.IntN(10000)),
		intents:  newIntents(host),
	}
	c.metrics = newMetrics(host.Metrics, c.intents)
	c.contentOf = c.observeContent
	c.queue = kube.NewQueue(host, kube.QueueOptions{
		Name:       "storage",
		Workers:    options.Workers,
		RetryStart: options.RetryStart,
		RetryMax:   options.RetryMax,
	}, c.reconcile)
	c.releases = kube.NewQueue(host, kube.QueueOptions{
		Name:     "storage_sources",
		Workers:  options.ProtectionWorkers,
		RetryMax: options.RetryMax,
	}, c.release)
	return c, c.watch()
}

// Lead runs the controller until ctx ends. The caches must be synced, the modules
// must be loaded, and this process must be the leader.
func (c *Controller) Lead(ctx context.Context) error {
	if err := c.loadIntents(ctx); err != nil {
		return err
	}
	for _, claim := range c.waiting(everyClaim) {
		c.maybeServed.Store(claim.UID, struct{}{})
	}
	c.host.MarkRunning("storage")
	var running sync.WaitGroup
	defer running.Wait()
	repeat := func(period time.Duration, f func(context.Context)) {
		if period > 0 {
			running.Go(func() {
				f(ctx)
				c.host.Every(ctx, period, func() { f(ctx) })
			})
		}
	}
	running.Go(func() { c.queue.Run(ctx) })
	running.Go(func() { c.releases.Run(ctx) })
	orphans := &orphanReport{controller: c, logged: map[string]sets.Set[string]{}}
	repeat(c.options.OrphanCheck, orphans.check)
	if c.backends.some(func(b *backend) bool { return b.can[csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT] }) {
		repeat(c.options.SnapshotSweep, c.sweepSnapshots)
	}
	c.host.Every(ctx, reloadIntentsPeriod, func() {
		if err := c.loadIntents(ctx); err != nil && ctx.Err() == nil {
			c.host.Log.Warn("will retry", "error", err)
		}
	})
	return nil
}

// reconcile does the next step for one volume name:
//  1. If the name has an intent, resume it, or finish it if the PersistentVolume exists.
//  2. If a claim waits for the name and there is no PersistentVolume, provision one.
//  3. If the PersistentVolume exists, update its finalizer or delete it.
func (c *Controller) reconcile(ctx context.Context, name string) (kube.Result, error) {
	pv, _ := c.volumes.Get(name) // a lister's only error is NotFound
	for in := c.intents.get(name); in != nil; in = c.intents.get(name) {
		if pv == nil {
			return c.resume(ctx, in)
		}
		if err := c.finishIntent(ctx, in, pv); err != nil {
			return kube.Result{}, err
		}
	}
	for _, claim := range kube.Indexed[corev1.PersistentVolumeClaim](c.claimCache, byVolume, name) {
		if pv == nil {
			return c.provision(ctx, claim)
		}
		ref := pv.Spec.ClaimRef
		if c.options.VolumeNameUUIDLength > 0 && ref != nil && ref.UID != claim.UID {
			err := fmt.Errorf("another claim's volume is named %s too; make the claim again, or raise --volume-name-uuid-length", name)
			c.warnOwner(claim, volume.GetPersistentVolumeClaimClass(claim), err)
		}
	}
	if pv == nil {
		return kube.Result{}, nil
	}
	return kube.Result{}, c.reclaim(ctx, pv)
}
