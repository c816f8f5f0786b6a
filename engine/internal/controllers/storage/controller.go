// Package storage provisions and deletes volumes, on hostpath and on CSI
// drivers, and asks the modules on storage.provision about each claim.
//
// No volume leaks, because none is asked for before its intent is stored, and an
// intent goes only when a PersistentVolume has taken its place or the backend
// has shown that nothing is left.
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

// reloadIntentsPeriod is how soon an intent is found that a deposed leader stored late.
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

	// queue is keyed by volume name, so a volume is never made and deleted at once.
	queue    *kube.Queue[string]
	releases *kube.Queue[origin]
	intents  *intents
	// maybeServed holds the UIDs of waiting claims that may have been served already.
	maybeServed sync.Map
	// protecting keeps a release from undoing the protection of a new copy.
	protecting sync.Mutex
}

// New asks for the informers and the point. The caller starts the informers.
func New(host *kube.Host, set *decision.Set, backends *Backends, options Options) (*Controller, error) {
	client, err := dynamic.NewForConfig(host.REST)
	if err != nil {
		return nil, err
	}
	c := &Controller{
		host: host, options: options, backends: backends, dynamic: client,
		point:    decision.Serve(set, points.StorageProvision()),
		identity: fmt.Sprintf("%d-%d", host.Clock.Now().UnixMilli(), rand.IntN(10000)),
		intents:  newIntents(host),
	}
	c.metrics, c.contentOf = newMetrics(host.Metrics, c.intents), c.observeContent
	c.queue = kube.NewQueue(host, kube.QueueOptions{Name: "storage", Workers: options.Workers, RetryStart: options.RetryStart, RetryMax: options.RetryMax}, c.reconcile)
	c.releases = kube.NewQueue(host, kube.QueueOptions{Name: "storage_sources", Workers: options.ProtectionWorkers, RetryMax: options.RetryMax}, c.release)
	return c, c.watch()
}

// Lead works until ctx ends. The caches and the modules must be complete, and
// this process the leader.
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
	repeat(c.options.OrphanCheck, (&orphanReport{controller: c, logged: map[string]sets.Set[string]{}}).check)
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
		if ref := pv.Spec.ClaimRef; c.options.VolumeNameUUIDLength > 0 && ref != nil && ref.UID != claim.UID {
			c.warnOwner(claim, volume.GetPersistentVolumeClaimClass(claim), fmt.Errorf("another claim's volume is named %s too; make the claim again, or raise --volume-name-uuid-length", name))
		}
	}
	if pv == nil {
		return kube.Result{}, nil
	}
	return kube.Result{}, c.reclaim(ctx, pv)
}
