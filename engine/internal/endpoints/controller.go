// Package endpoints publishes the pods that a Service selects, as far as the
// modules on endpoints.select let them.
//
// Beside the stock controller it serves the Services that have no selector and
// our annotation. In its place it serves all, and writes Endpoints objects too.
// A Service that changes sides keeps its slices until the other side has them.
package endpoints

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	sliceutil "k8s.io/endpointslice/util"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/sdk"
)

const (
	selectorAnnotation = "trimtab.dev/selector"
	// ours manages the slices of annotated Services. Those of other Services keep
	// stock's name, so that either controller can take over from the other.
	ours, stocks = "endpoints.trimtab.dev", "endpointslice-controller.k8s.io"
	// doubtRetry is how soon a Service is asked about again after a module was skipped.
	doubtRetry = 30 * time.Second
	apiMaximum = 1000
)

// Options are the controller's settings, under kube-controller-manager's flags.
type Options struct {
	// Replace serves every Service that has a selector too.
	Replace     bool
	Workers     int
	MaxPerSlice int
}

// Controller keeps EndpointSlices.
type Controller struct {
	host    *loop.Host
	options Options
	point   *policy.Point[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer]

	services   corelisters.ServiceLister
	nodes      corelisters.NodeLister
	namespaces corelisters.NamespaceLister
	slices     cache.SharedIndexInformer
	roster     *roster
	census     atomic.Pointer[census]

	queue    *loop.Queue[cache.ObjectName]
	recount  *loop.Queue[struct{}]
	legacy   *legacy
	tracker  *sliceutil.EndpointSliceTracker
	triggers *sliceutil.TriggerTimeTracker
	// canary is nil beside stock.
	canary *loop.Canary

	changes, syncs *prometheus.CounterVec
}

// New asks for the point. The caches are filled by Run, so that a replica that
// does not lead holds no pods.
func New(host *loop.Host, set *policy.Set, options Options) (c *Controller, err error) {
	if options.Workers < 1 || options.MaxPerSlice < 1 || options.MaxPerSlice > apiMaximum {
		return nil, fmt.Errorf("--concurrent-service-endpoint-syncs must be positive, and --max-endpoints-per-slice from 1 to %d", apiMaximum)
	}
	with := promauto.With(host.Metrics)
	c = &Controller{
		host: host, options: options, point: policy.Serve(set, points.EndpointsSelect()), roster: newRoster(),
		tracker: sliceutil.NewEndpointSliceTracker(), triggers: sliceutil.NewTriggerTimeTracker(),
		changes: with.NewCounterVec(prometheus.CounterOpts{Name: "endpoint_slice_controller_changes", Help: "Writes of EndpointSlices, by operation: create, update or delete."}, []string{"operation"}),
		syncs:   with.NewCounterVec(prometheus.CounterOpts{Name: "endpoint_slice_controller_syncs", Help: "Passes over a Service, by result: success, stale or error."}, []string{"result"}),
	}
	c.queue = loop.NewQueue(host, loop.QueueOptions{Name: "endpoint_slice", Workers: options.Workers, RetryStart: 100 * time.Millisecond, RetryMax: 30 * time.Second}, c.count)
	c.recount = loop.NewQueue(host, loop.QueueOptions{Name: "endpoint_zones"}, c.countZones)
	if c.legacy, err = newLegacy(host, options.Workers, c.queue.Len); err != nil {
		return nil, err
	}
	if options.Replace {
		c.canary = host.NewCanary(loop.CanaryOptions{
			Controller: "endpoints", Stock: "-endpointslice-controller,-endpoints-controller", Bait: bait{host, c.legacy.client}, Changed: c.revisitServices,
		})
	}
	c.point.OnChange(func() { c.revisit(func(*listing) bool { return true }) })
	return c, nil
}

// Lists are the resources that Run will watch.
func (*Controller) Lists() []schema.GroupVersionResource {
	core := corev1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{core("services"), core("pods"), core("nodes"), core("namespaces"), core("endpoints"), discoveryv1.SchemeGroupVersion.WithResource("endpointslices")}
}

// Run is for the leader, and works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	if !c.host.AwaitRights(ctx, "endpoints", c.Lists()...) {
		return nil
	}
	var running sync.WaitGroup
	defer running.Wait()
	synced, err := c.watch()
	if err != nil {
		return err
	}
	c.host.Informers.StartWithContext(ctx)
	running.Go(func() { c.legacy.cache.RunWithContext(ctx) })
	if c.canary != nil {
		running.Go(func() { c.canary.Run(ctx) })
	}
	if !cache.WaitFor(ctx, "", append(synced, c.watchLegacy())...) {
		return nil
	}
	c.census.Store(c.takeCensus())
	c.host.Log.Info("watching Services and pods", "replace", c.options.Replace)
	running.Go(func() { c.recount.Run(ctx) })
	running.Go(func() { c.legacy.queue.Run(ctx) })
	c.queue.Run(ctx)
	return nil
}

// replacing reports whether the stock controller's Services are ours just now.
func (c *Controller) replacing() bool { return c.canary != nil && c.canary.Alone() }

func (c *Controller) count(ctx context.Context, key cache.ObjectName) (loop.Result, error) {
	result, err := c.reconcile(ctx, key)
	switch {
	case errors.Is(err, errStale):
		c.syncs.WithLabelValues("stale").Inc()
		return loop.Result{After: outsideDelay}, nil
	case err != nil:
		c.syncs.WithLabelValues("error").Inc()
	default:
		c.syncs.WithLabelValues("success").Inc()
	}
	return result, err
}

func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (result loop.Result, err error) {
	service, _ := c.services.Services(key.Namespace).Get(key.Name) // a lister's only error is NotFound
	job, err := c.jobFor(service, key)
	if err != nil {
		c.host.Events.Eventf(service, corev1.EventTypeWarning, "InvalidSelector", "annotation %s: %.500s; it changes no endpoint until it is mended", selectorAnnotation, err)
		if len(service.Spec.Selector) == 0 {
			c.roster.drop(key)
			return result, nil
		}
	}
	if job.selector == nil {
		return result, c.withdraw(ctx, key, service)
	}
	entry, pods := c.roster.list(key, job.selector)
	existing, err := c.slicesOf(ctx, service, entry, job)
	if err != nil {
		return result, err
	}
	entry.lacksNode.Store(true) // first, so that a node that comes meanwhile is not missed
	seen := c.observe(service, pods)
	entry.lacksNode.Store(seen.lacksNode)
	var decision policy.Decision[sdk.EndpointsSelectAnswer]
	var held error
	if !job.leaving {
		decision, held = c.decide(ctx, seen)
	}
	if _, failed := errors.AsType[*policy.ModuleError](held); failed {
		decision.Answer = seen.standStill(existing)
	} else if held != nil {
		return result, held
	} else if decision.Skipped {
		result.After = doubtRetry
	}
	want := choose(seen, &decision.Answer, existing)
	if job.leaving && covered(want, c.cachedSlices(key, stocks)) {
		return result, c.withdraw(ctx, key, service)
	}
	trigger := c.triggers.ComputeEndpointLastChangeTriggerTime(key.Namespace, service, pods)
	writes := pack(want, existing, template(service, job.manager), c.options.MaxPerSlice)
	// Until the canary has spoken, what looks like stock's may be our own.
	inherits := job.annotated && (c.canary == nil || c.canary.AtWork())
	if inherits {
		writes.leftovers = c.cachedSlices(key, stocks)
	}
	if err := c.apply(ctx, service, writes, trigger); err != nil {
		c.host.Events.Eventf(service, corev1.EventTypeWarning, "FailedToUpdateEndpointSlices", "%.900s", err)
		return result, err
	}
	c.announce(entry, service, want, decision)
	if job.adopts {
		c.legacy.publish(key, order{service: service, members: seen.published(&decision.Answer), trigger: trigger})
	} else if inherits {
		c.legacy.publish(key, order{service: service, remove: true})
	}
	if held == nil && seen.nodeless != nil {
		return result, fmt.Errorf("pod %s is left out, since its node %q is not known", seen.nodeless[0].pod.Name, seen.nodeless[0].pod.Spec.NodeName)
	}
	return result, held
}
