// Package serviceip allocates Service addresses and node ports, as the modules on service.ip and service.nodeport say.
//
// The allocator for Services is inside the API server. So a webhook picks first,
// and writes its pick into the Service as if the user had asked for it.
package serviceip

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/sdk"
)

const mutatorName = "service-ip"

// Options are the settings of the service-ip controller.
type Options struct {
	// Replace also keeps ServiceCIDRs' finalizers and Ready conditions.
	Replace bool
	// NodePortRange must match the API server's flag, which cannot be read through the API.
	NodePortRange string
	Repair        bool
	// Grace is how long an IPAddress may wait for its Service.
	Grace time.Duration
}

// Controller serves the webhook, runs the audit, and maintains ServiceCIDRs.
type Controller struct {
	host      *kube.Host
	options   Options
	nodePorts pool.Span
	// webhooks and the points are nil if there is only the audit.
	webhooks  *admission.Server
	ipPoint   *decision.Point[sdk.ServiceIPInput, sdk.ServiceIPAnswer]
	portPoint *decision.Point[sdk.ServiceNodePortInput, sdk.ServiceNodePortAnswer]
	// unlimited has no rate limit, because a user is waiting for each of its requests.
	unlimited kubernetes.Interface
	leases    typedcoordinationv1.LeaseInterface

	services   corelisters.ServiceLister
	namespaces kube.Namespaces
	addresses  networkinglisters.IPAddressLister
	cidrs      networkinglisters.ServiceCIDRLister
	leaseCache cache.SharedIndexInformer
	allocator  *allocator
	// synced is closed once the allocator has the caches' initial contents.
	synced   chan struct{}
	handlers []cache.DoneChecker

	leading      atomic.Bool
	registration *kube.Queue[struct{}]
	cidrQueue    *kube.Queue[string]
	auditor      *auditor
	// deletions is by ServiceCIDR name. Only cidrQueue's one worker uses it.
	deletions map[string]deletion
}

// ParseNodePorts reads the value of --service-node-port-range.
func ParseNodePorts(text string) (pool.Span, error) {
	ports, family, err := pool.ParseSpan(text, pool.WholeCIDR)
	if err != nil || family != pool.Ports {
		return ports, fmt.Errorf("--service-node-port-range is %q; want two ports, such as 30000-32767", text)
	}
	return ports, nil
}

// New asks for the informers, and for the points if webhooks is not nil.
func New(host *kube.Host, set *decision.Set, webhooks *admission.Server, options Options) (c *Controller, err error) {
	c = &Controller{
		host:      host,
		options:   options,
		webhooks:  webhooks,
		allocator: newAllocator(),
		synced:    make(chan struct{}),
		deletions: map[string]deletion{},
	}
	if c.nodePorts, err = ParseNodePorts(options.NodePortRange); err != nil {
		return nil, err
	}
	if options.Grace <= 0 {
		return nil, fmt.Errorf("--audit-grace is %s; it must be positive", options.Grace)
	}
	config := rest.CopyConfig(host.REST)
	config.QPS = -1
	if c.unlimited, err = kube.NewClient(config); err != nil {
		return nil, err
	}
	c.leases = c.unlimited.CoordinationV1().Leases(host.Namespace)
	c.auditor = newAuditor(c)
	c.cidrQueue = kube.NewQueue(host, kube.QueueOptions{Name: "service_cidrs"}, c.reconcileCIDR)
	register := func(ctx context.Context, _ struct{}) (kube.Result, error) { return kube.Result{}, c.register(ctx) }
	c.registration = kube.NewQueue(host, kube.QueueOptions{Name: "service_webhook", RetryMax: time.Minute}, register)
	c.watch()
	if webhooks != nil {
		c.ipPoint = decision.Serve(set, points.ServiceIP())
		c.portPoint = decision.Serve(set, points.ServiceNodePort())
		c.ipPoint.OnChange(c.reloaded)
		c.portPoint.OnChange(c.reloaded)
		webhooks.Mutate(mutatorName, c.admit)
		onlyReservations := func(options *metav1.ListOptions) { options.LabelSelector = kube.WorkLabel + "=" + workReservation }
		c.leaseCache = coordinationinformers.NewFilteredLeaseInformer(host.Control, host.Namespace, 0, cache.Indexers{}, onlyReservations)
		c.handlers = append(c.handlers, kube.Watch(c.leaseCache, c.leaseChanged))
	}
	return c, nil
}

func (c *Controller) watch() {
	core := c.host.Informers.Core().V1()
	networking := c.host.Informers.Networking().V1()
	c.services = core.Services().Lister()
	c.addresses = networking.IPAddresses().Lister()
	c.cidrs = networking.ServiceCIDRs().Lister()
	c.namespaces = kube.Namespaces{Cached: core.Namespaces().Lister(), Live: c.host.Control}
	kube.Watch(core.Namespaces().Informer(), func(_, _ *corev1.Namespace) { c.auditor.due.Store(true) })
	c.handlers = []cache.DoneChecker{
		kube.Watch(core.Services().Informer(), func(was, is *corev1.Service) {
			var ports []int32
			if is != nil {
				ports = nodePortsOf(is)
				if was != nil && was.UID != is.UID {
					c.allocator.setPorts(was.UID, nil)
				}
			}
			s := cmp.Or(is, was)
			before := c.allocator.setPorts(s.UID, ports)
			for _, port := range before {
				if !slices.Contains(ports, port) {
					c.allocator.markFreed(portSlot(port), s.Namespace, s.Name)
				}
			}
			c.auditor.due.Store(true)
		}),
		kube.Watch(networking.IPAddresses().Informer(), func(was, is *networkingv1.IPAddress) {
			s, ok := addressSlot(cmp.Or(is, was).Name)
			if !ok {
				return
			}
			exists := is != nil
			c.allocator.setAddress(s, exists)
			if !exists && was.Spec.ParentRef != nil {
				c.allocator.markFreed(s, was.Spec.ParentRef.Namespace, was.Spec.ParentRef.Name)
				c.queueTerminatingCIDRs()
			}
			c.auditor.due.Store(true)
		}),
		kube.Watch(networking.ServiceCIDRs().Informer(), func(_, _ *networkingv1.ServiceCIDR) {
			c.allocator.setNetworks(networksOf(c.allCIDRs()))
			c.queueAllCIDRs()
			c.auditor.due.Store(true)
		}),
	}
}

func (c *Controller) allCIDRs() []*networkingv1.ServiceCIDR {
	all, _ := c.cidrs.List(labels.Everything()) // a lister's List does not fail
	return all
}

// reloaded runs when the modules change. It registers the webhook before it returns,
// so that a module is reported Active only once it applies to the next Service.
func (c *Controller) reloaded() {
	c.auditor.due.Store(true)
	if !c.leading.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), admission.Timeout)
	defer cancel()
	// Queue a registration too. That retries this one if it fails, and corrects the result if two overlapped.
	_ = c.register(ctx)
	c.registration.Add(struct{}{})
}

func (c *Controller) register(ctx context.Context) error {
	var hooks []admission.Hook
	if c.ipPoint.Active() || c.portPoint.Active() {
		hooks = []admission.Hook{{
			Resource:   corev1.SchemeGroupVersion.WithResource("services"),
			Everywhere: true,
			When:       createCondition,
			Update:     updateCondition,
		}}
	}
	return c.webhooks.Register(ctx, mutatorName, hooks)
}

// Serve runs on every replica. It watches and expires the reservations that the webhook reads.
func (c *Controller) Serve(ctx context.Context) error {
	if c.webhooks == nil {
		return nil
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.leaseCache.RunWithContext(ctx) })
	if cache.WaitFor(ctx, "", c.handlers...) {
		close(c.synced)
		c.host.Every(ctx, reservationTTL/3, func() { c.expire(ctx) })
	}
	return nil
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	if c.webhooks != nil {
		c.leading.Store(true)
		defer c.leading.Store(false)
		c.registration.Add(struct{}{})
		running.Go(func() { c.registration.Run(ctx) })
	}
	if !cache.WaitFor(ctx, "", c.handlers...) {
		return nil
	}
	c.host.MarkRunning("service-ip")
	running.Go(func() { c.cidrQueue.Run(ctx) })
	c.host.Every(ctx, min(c.options.Grace/4+1, auditPeriod), func() { c.auditor.auditOnce(ctx) })
	return nil
}
