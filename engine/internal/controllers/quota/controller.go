// Package quota counts what a namespace uses, with the modules on quota.usage
// saying what each object costs.
//
// A PolicyQuota is enforced by a webhook on every replica, which reserves in the
// quota's status by compare-and-swap. The leader counts the objects, and keeps
// each reservation on top of that until it has seen its outcome. In the stock
// controller's place, the leader also keeps ResourceQuotas' status.
package quota

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
)

// rediscovery is how soon a kind that comes or goes is noticed.
const rediscovery = 10 * time.Second

// Options are the controller's settings.
type Options struct {
	// Replace also keeps the status of ResourceQuotas.
	Replace bool
	Workers int
	// Resync is how often everything is priced anew, which mends a module's passing error.
	Resync time.Duration
	// ReservationTTL must outlast the other webhooks that a request waits for.
	ReservationTTL time.Duration
}

// Controller is the webhook and the recount.
type Controller struct {
	pricing
	host          *kube.Host
	options       Options
	namespaces    kube.Namespaces
	kinds         *kinds
	deviceClasses deviceClasses
	// queue is keyed by namespace.
	queue *kube.Queue[string]
	// discoveryQueue keeps the kinds and the webhook in step with the quotas' specs.
	discoveryQueue *kube.Queue[struct{}]

	// webhooks is nil if PolicyQuotas are not served.
	webhooks     *admission.Server
	policyQuotas *policyQuotas
	registering  sync.Mutex
	covered      atomic.Pointer[map[coverage]bool]

	// These are set under Replace.
	resourceQuotaCache cache.SharedIndexInformer
	resourceQuotas     cache.MutationCache
	canary             *kube.Canary

	mu             sync.Mutex
	namespaceState map[string]*namespaceState
	batchers       map[string]*kube.Batcher[*request]
}

// New asks for the informers and the point. webhooks may be nil under Replace.
func New(host *kube.Host, set *decision.Set, webhooks *admission.Server, options Options) (c *Controller, err error) {
	if options.Workers < 1 || options.Resync <= 0 || options.ReservationTTL < time.Second {
		return nil, errors.New("--concurrent-resource-quota-syncs and --resource-quota-sync-period must be positive, and --quota-reservation-ttl at least 1s")
	}
	c = &Controller{
		host: host, options: options, webhooks: webhooks,
		namespaceState: map[string]*namespaceState{}, batchers: map[string]*kube.Batcher[*request]{},
	}
	if c.pricing, err = newPricing(host, set); err != nil {
		return nil, err
	}
	if c.kinds, err = newKinds(host, c.objectChanged); err != nil {
		return nil, err
	}
	if c.policyQuotas, err = newPolicyQuotas(host); err != nil {
		return nil, err
	}
	c.deviceClasses.informer = resourceinformers.NewDeviceClassInformer(host.Client, 0, nil)
	c.queue = kube.NewQueue(host, kube.QueueOptions{Name: "quota", Workers: options.Workers, RetryMax: time.Minute}, c.reconcile)
	c.discoveryQueue = kube.NewQueue(host, kube.QueueOptions{Name: "quota_kinds", RetryMax: rediscovery}, c.syncKinds)
	c.point.OnChange(c.recountAll)
	c.namespaces = host.WatchNamespaces(c.queue.Add)
	c.namespaces.Live = host.Control // the webhook must not wait behind the recount
	kube.Watch(host.Informers.Core().V1().Namespaces().Informer(), c.dropBatcher)
	if webhooks != nil {
		webhooks.Handle(validatorName, c.admit)
		kube.Watch(c.policyQuotas.informer, func(was, is *policyQuota) {
			c.queue.Add(cmp.Or(is, was).Namespace)
			if was == nil || is == nil || was.Generation != is.Generation || was.UID != is.UID {
				c.discoveryQueue.Add(struct{}{})
			}
		})
	}
	if options.Replace {
		c.watchResourceQuotas()
	}
	return c, nil
}

func (c *Controller) watchResourceQuotas() {
	c.resourceQuotaCache = c.host.Informers.Core().V1().ResourceQuotas().Informer()
	c.resourceQuotas = cache.NewIntegerResourceVersionMutationCache(logr.Discard(), c.resourceQuotaCache.GetStore(), c.resourceQuotaCache.GetIndexer(), time.Minute, false)
	c.canary = c.host.NewCanary(kube.CanaryOptions{
		Controller: "quota", Stock: "-resourcequota-controller", Probe: probe{c.host.Control.CoreV1().ResourceQuotas(c.host.Namespace)}, Changed: c.recountAll,
	})
	kube.Watch(c.resourceQuotaCache, func(was, is *corev1.ResourceQuota) {
		if q := cmp.Or(is, was); c.isProbe(q) {
			c.canary.Check()
		} else {
			c.queue.Add(q.Namespace)
		}
		if was == nil || is == nil || !quotav1.Equals(was.Spec.Hard, is.Spec.Hard) {
			c.discoveryQueue.Add(struct{}{})
		}
	})
}

// isProbe is not fooled by a tenant's label.
func (c *Controller) isProbe(q *corev1.ResourceQuota) bool {
	return q.Namespace == c.host.Namespace && kube.IsProbe(q)
}

// Serve is for every replica: it keeps the cache that the webhook reads.
func (c *Controller) Serve(ctx context.Context) error {
	if c.webhooks != nil {
		c.policyQuotas.watch(ctx, c.host, func() { c.discoveryQueue.Add(struct{}{}) })
	}
	return nil
}

// Lead is for the leader, and works until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	c.kinds.ctx = ctx
	c.host.MarkRunning("quota")
	var running sync.WaitGroup
	running.Go(func() { c.queue.Run(ctx) })
	running.Go(func() { c.discoveryQueue.Run(ctx) })
	running.Go(func() {
		c.deviceClasses.watch(ctx, c.host, func() {
			c.discoveryQueue.Add(struct{}{})
			c.recountAll()
		})
	})
	if c.options.Replace {
		running.Go(func() { c.canary.Run(ctx) })
	}
	c.host.Every(ctx, c.options.Resync, c.recountAll)
	running.Wait()
	c.kinds.running.Wait()
	return nil
}

// quotasIn returns the quotas whose status is this engine's to write.
func (c *Controller) quotasIn(namespace string) (_ []*policyQuota, stock []*corev1.ResourceQuota) {
	if c.canary != nil && c.canary.Alone() {
		found, _ := c.resourceQuotas.ByIndex(cache.NamespaceIndex, namespace) // the index exists
		for _, obj := range found {
			if q := obj.(*corev1.ResourceQuota); !c.isProbe(q) {
				stock = append(stock, q)
			}
		}
	}
	if !c.policyQuotas.informer.HasSynced() {
		return nil, stock
	}
	return c.policyQuotas.cached(namespace), stock
}

// eachQuota visits the namespace and limits of every quota of either kind.
func (c *Controller) eachQuota(visit func(namespace string, hard corev1.ResourceList)) {
	ours, _ := c.policyQuotas.all()
	for _, q := range ours {
		visit(q.Namespace, q.Spec.Hard)
	}
	if c.options.Replace {
		for _, obj := range c.resourceQuotaCache.GetStore().List() {
			visit(obj.(*corev1.ResourceQuota).Namespace, obj.(*corev1.ResourceQuota).Spec.Hard)
		}
	}
}

func (c *Controller) syncKinds(ctx context.Context, _ struct{}) (result kube.Result, err error) {
	needed, namespaces, needsDiscovery := sets.New[kindName](), sets.New[string](), false
	prices, _ := c.cachedPricing() // once the classes are known, this runs again
	c.eachQuota(func(namespace string, hard corev1.ResourceList) {
		needed.Insert(prices.devices.kindsOf(hard)...)
		namespaces.Insert(namespace)
		for key := range hard {
			// A key that Kubernetes does not know may be a kind that lacks count/.
			needsDiscovery = needsDiscovery || !isShared(kindOf(key)) || prices.devices.has(key)
		}
	})
	changed := false
	if needsDiscovery {
		result.After = rediscovery
		changed, err = c.kinds.discover()
	}
	c.kinds.keepOnly(needed)
	for namespace := range namespaces {
		// Quotas that came before their cache was complete have had no turn yet.
		if changed || c.covered.Load() == nil {
			c.queue.AddBehind(namespace)
		}
	}
	if c.webhooks != nil {
		err = errors.Join(err, c.register(ctx))
	}
	return result, err
}

func (c *Controller) recountAll() {
	c.mu.Lock()
	for _, b := range c.namespaceState {
		b.pendingChanges.everything = true
	}
	c.mu.Unlock()
	c.eachQuota(func(namespace string, _ corev1.ResourceList) { c.queue.AddBehind(namespace) })
}

func (c *Controller) dropBatcher(was, is *corev1.Namespace) {
	if is == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.batchers, was.Name)
	}
}

func (c *Controller) objectChanged(k kindName, was, is metav1.Object) {
	obj := cmp.Or(is, was)
	c.mu.Lock()
	b := c.namespaceState[obj.GetNamespace()]
	if b != nil {
		b.pendingChanges.changed[objectKey{k, obj.GetName()}] = struct{}{}
		if was != nil && (is == nil || is.GetUID() != was.GetUID()) {
			b.pendingChanges.deleted = append(b.pendingChanges.deleted, was.GetUID())
		}
	}
	c.mu.Unlock()
	if b != nil && !onlyReadiness(was, is) {
		c.queue.Add(obj.GetNamespace())
	}
}

// onlyReadiness is true for the commonest event, which changes no price and so can wait for the next pass.
func onlyReadiness(was, is metav1.Object) bool {
	a, _ := was.(*corev1.Pod)
	b, _ := is.(*corev1.Pod)
	if a == nil || b == nil {
		return false
	}
	rest := func(pod *corev1.Pod) corev1.Pod {
		same := *pod
		same.ResourceVersion = ""
		same.Status.Conditions = slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		return same
	}
	// Twins share most of their parts, which DeepEqual passes over.
	return reflect.DeepEqual(rest(a), rest(b))
}
