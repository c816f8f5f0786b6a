// Package endpoints publishes the pods that a Service selects, as far as the
// modules on endpoints.select let them.
//
// Beside the stock controller, it serves the Services that have our annotation and no
// selector. In replace mode it serves all Services. Each gets slices and an Endpoints object.
// When a Service moves between the two controllers, it keeps its old slices until the new ones exist.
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

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

const (
	selectorAnnotation = "trimtab.dev/selector"
	// ourManager is the managed-by label of the slices of annotated Services.
	ourManager = "endpoints.trimtab.dev"
	// stockManager is the label of all other slices, even those that we write, so that either controller can take over from the other.
	stockManager = "endpointslice-controller.k8s.io"
	// apiMaximum is the most endpoints that one object may have.
	apiMaximum = 1000
)

// Options are the controller's settings, under kube-controller-manager's flags.
type Options struct {
	// Replace serves every Service that has a selector too.
	Replace     bool
	MaxPerSlice int
	// Workers and BatchPeriod are for slices. A pod's change waits that long for others to share its write.
	Workers     int
	BatchPeriod time.Duration
	// EndpointsWorkers and EndpointsBatchPeriod are the same for Endpoints objects.
	EndpointsWorkers     int
	EndpointsBatchPeriod time.Duration
}

// Controller keeps EndpointSlices.
type Controller struct {
	host    *kube.Host
	options Options
	point   *decision.Point[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer]

	services      corelisters.ServiceLister
	nodes         corelisters.NodeLister
	namespaces    kube.Namespaces
	slices        cache.SharedIndexInformer
	selectorIndex *selectorIndex
	zoneCapacity  atomic.Pointer[zoneCapacity]

	queue           *kube.Queue[cache.ObjectName]
	recount         kube.Trigger
	endpointsWriter *endpointsWriter
	tracker         *sliceutil.EndpointSliceTracker
	triggers        *sliceutil.TriggerTimeTracker
	// canary is nil unless the controller is in replace mode.
	canary *kube.Canary

	changes, syncs *prometheus.CounterVec
}

// New asks for the point. It starts no cache: Lead does, so that a replica
// that is not the leader keeps no pods in memory.
func New(host *kube.Host, set *decision.Set, options Options) (c *Controller, err error) {
	if options.Workers < 1 || options.MaxPerSlice < 1 || options.MaxPerSlice > apiMaximum {
		return nil, fmt.Errorf("--concurrent-service-endpoint-syncs must be positive, and --max-endpoints-per-slice from 1 to %d", apiMaximum)
	}
	if options.EndpointsWorkers < 1 {
		return nil, errors.New("--concurrent-endpoint-syncs must be positive")
	}
	if options.BatchPeriod < 0 || options.EndpointsBatchPeriod < 0 {
		return nil, errors.New("--endpointslice-updates-batch-period and --endpoint-updates-batch-period must not be negative")
	}

	with := promauto.With(host.Metrics)
	c = &Controller{
		host:          host,
		options:       options,
		point:         decision.Serve(set, points.EndpointsSelect()),
		selectorIndex: newSelectorIndex(),
		tracker:       sliceutil.NewEndpointSliceTracker(),
		triggers:      sliceutil.NewTriggerTimeTracker(),
		changes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "endpoint_slice_controller_changes",
			Help: "Writes of EndpointSlices, by operation: create, update or delete.",
		}, []string{"operation"}),
		syncs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "endpoint_slice_controller_syncs",
			Help: "Passes over a Service, by result: success, stale or error.",
		}, []string{"result"}),
	}
	c.queue = kube.NewQueue(host, kube.QueueOptions{
		Name:       "endpoint_slice",
		Workers:    options.Workers,
		RetryStart: 100 * time.Millisecond,
		RetryMax:   30 * time.Second,
	}, c.reconcileAndCount)
	c.recount = host.NewTrigger("endpoint_zones", c.countZones)
	if c.endpointsWriter, err = newEndpointsWriter(host, options, c.queue.Len); err != nil {
		return nil, err
	}
	if options.Replace {
		c.canary = host.NewCanary(kube.CanaryOptions{
			Controller: "endpoints",
			Stock:      "-endpointslice-controller,-endpoints-controller",
			Probe:      probe{host, c.endpointsWriter.client},
			Changed:    c.requeueAllServices,
		})
	}
	c.point.OnChange(func() { c.requeueWhere(func(*indexedService) bool { return true }) })
	return c, nil
}

// Lists are the resources that Lead will watch.
func (*Controller) Lists() []schema.GroupVersionResource {
	core := corev1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{
		core("services"), core("pods"), core("nodes"), core("namespaces"), core("endpoints"),
		discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
	}
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	filled, err := c.host.FillLate(ctx, "endpoints", c.Lists(), func() ([]cache.DoneChecker, error) {
		synced, err := c.watch()
		if err != nil {
			return nil, err
		}
		running.Go(func() { c.endpointsWriter.cache.RunWithContext(ctx) })
		if c.canary != nil {
			running.Go(func() { c.canary.Run(ctx) })
		}
		return append(synced, c.watchEndpoints()), nil
	})
	if !filled {
		return err
	}
	c.zoneCapacity.Store(c.countCapacity())
	c.host.MarkRunning("endpoints")
	kube.Together(ctx, c.queue.Run, c.recount.Run, c.endpointsWriter.queue.Run)
	return nil
}

// replacing reports whether the engine serves the stock controller's Services at the moment.
func (c *Controller) replacing() bool { return c.canary != nil && c.canary.Alone() }

func (c *Controller) reconcileAndCount(ctx context.Context, key cache.ObjectName) (kube.Result, error) {
	result, err := c.reconcile(ctx, key)
	switch {
	case errors.Is(err, errStale):
		c.syncs.WithLabelValues("stale").Inc()
		return kube.Result{After: foreignChangeDelay}, nil
	case err != nil:
		c.syncs.WithLabelValues("error").Inc()
	default:
		c.syncs.WithLabelValues("success").Inc()
	}
	return result, err
}
