// Package nodeipam gives each node its pod ranges, as the modules on node.cidr say.
package nodeipam

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// Controller gives each node its pod ranges, in the stock controller's place.
type Controller struct {
	nodeConfig
	host  *kube.Host
	point *decision.Point[sdk.NodeCIDRInput, sdk.NodeCIDRAnswer]
	nodes corelisters.NodeLister
	cidrs networkinglisters.ServiceCIDRLister
	// queue has one worker, so that no two picks overlap.
	queue        *kube.Queue[string]
	outsidePools prometheus.Counter
	// next is where the built-in rule starts its next search. That way a freed range is reused last, after
	// the routes to its old node have had time to be removed. Only the queue's worker uses it.
	next map[pool.Family]*pool.Number

	mu sync.Mutex
	// given has each node's ranges, from just before they are written until the node is deleted.
	given map[types.UID]assignment
}

// assignment is a node's ranges, and the modules that chose them.
type assignment struct {
	ranges []netip.Prefix
	by     []decision.Contributor
}

// New asks for the informers and the point.
func New(host *kube.Host, set *decision.Set, options Options) (*Controller, error) {
	config, err := options.parse()
	if err != nil {
		return nil, err
	}
	c := &Controller{nodeConfig: config, host: host, next: map[pool.Family]*pool.Number{}, given: map[types.UID]assignment{}}
	nodes := host.Informers.Core().V1().Nodes()
	c.point = decision.Serve(set, points.NodeCIDR())
	c.nodes = nodes.Lister()
	c.cidrs = host.Informers.Networking().V1().ServiceCIDRs().Lister()
	c.queue = kube.NewQueue(host, kube.QueueOptions{
		Name:       "node_cidrs",
		RetryStart: 100 * time.Millisecond,
		RetryMax:   decision.SkippedRetry,
	}, c.reconcile)
	c.outsidePools = promauto.With(host.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trimtab_ipam_stray_node_ranges_total",
		Help: "Nodes found with a pod range outside --cluster-cidr.",
	})

	c.point.OnChange(c.requeueUnassigned)
	kube.Watch(nodes.Informer(), func(was, is *corev1.Node) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if was != nil && (is == nil || is.UID != was.UID) {
			delete(c.given, was.UID)
			c.requeueUnassigned()
		}
		if is != nil && len(is.Spec.PodCIDRs) > 0 {
			c.given[is.UID] = assignment{ranges: pool.Prefixes(is.Spec.PodCIDRs)}
		}
		if is != nil && (was == nil || len(is.Spec.PodCIDRs) == 0) {
			c.queue.Add(is.Name)
		}
	})
	return c, nil
}

func (c *Controller) requeueUnassigned() {
	all, _ := c.nodes.List(labels.Everything()) // a lister's List does not fail
	for _, node := range all {
		if len(node.Spec.PodCIDRs) == 0 {
			c.queue.AddBehind(node.Name)
		}
	}
}

// Lead runs on the leader until ctx ends. It starts from a live list of the nodes,
// because the cache may lack what the previous leader wrote.
func (c *Controller) Lead(ctx context.Context) error {
	live, err := c.host.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	c.mu.Lock()
	for _, node := range live.Items {
		if len(node.Spec.PodCIDRs) > 0 {
			c.given[node.UID] = assignment{ranges: pool.Prefixes(node.Spec.PodCIDRs)}
		}
	}
	c.mu.Unlock()
	c.host.MarkRunning("node-ipam")
	c.queue.Run(ctx)
	return nil
}

func (c *Controller) reconcile(ctx context.Context, name string) (kube.Result, error) {
	node, _ := c.nodes.Get(name) // a lister's only error is NotFound
	if node == nil {
		return kube.Result{}, nil
	}
	if len(node.Spec.PodCIDRs) > 0 {
		c.warnAboutRanges(node)
		return kube.Result{}, nil
	}
	chosen, err := c.choose(ctx, node)
	if err != nil {
		return kube.Result{}, err
	}
	return kube.Result{}, c.apply(ctx, node, chosen)
}

func (c *Controller) warn(node *corev1.Node, reason, format string, args ...any) {
	reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	c.host.Events.Eventf(reference, corev1.EventTypeWarning, reason, format, args...)
}

// warnAboutRanges emits an Event for a range that is misplaced or overlaps. It cannot fix one, because a node's ranges are immutable.
func (c *Controller) warnAboutRanges(node *corev1.Node) {
	serviceCIDRs, _ := c.cidrs.List(labels.Everything()) // a lister's List does not fail
	var serviceRanges []netip.Prefix
	for _, cidr := range serviceCIDRs {
		serviceRanges = append(serviceRanges, pool.Prefixes(cidr.Spec.CIDRs)...)
	}
	for _, has := range pool.Prefixes(node.Spec.PodCIDRs) {
		containsRange := func(cluster netip.Prefix) bool { return cluster.Contains(has.Addr()) && has.Bits() >= cluster.Bits() }
		if !slices.ContainsFunc(c.cluster, containsRange) {
			c.warn(node, "CIDROutOfRange", "the node's range %s is outside --cluster-cidr %s", has, c.cluster)
			c.outsidePools.Inc()
		}
		if len(c.occupied(pool.FamilyOf(has.Addr()), node.UID, serviceRanges).Within(pool.Whole(has))) > 0 {
			c.warn(node, "CIDROverlap", "the node's range %s overlaps another node's, or a ServiceCIDR", has)
		}
	}
}

// choose picks a node's ranges. A retry gets the same ranges, because a write that returned an error may still have been stored.
func (c *Controller) choose(ctx context.Context, node *corev1.Node) (assignment, error) {
	c.mu.Lock()
	chosen, known := c.given[node.UID]
	c.mu.Unlock()
	if known {
		return chosen, nil
	}

	// List the ServiceCIDRs live. A node's range can never be changed, so a stale cache would cause a lasting overlap.
	serviceCIDRs, err := c.host.Client.NetworkingV1().ServiceCIDRs().List(ctx, metav1.ListOptions{})
	if err != nil {
		return assignment{}, fmt.Errorf("list the ServiceCIDRs: %w", err)
	}
	var serviceRanges []netip.Prefix
	for _, cidr := range serviceCIDRs.Items {
		serviceRanges = append(serviceRanges, pool.Prefixes(cidr.Spec.CIDRs)...)
	}
	for _, cluster := range c.cluster {
		block, contributors, err := c.pick(ctx, node, cluster, serviceRanges)
		if err != nil {
			if !decision.Held(err) {
				c.warn(node, "CIDRNotAvailable", "%s", err)
			}
			return assignment{}, err
		}
		chosen.ranges = append(chosen.ranges, block)
		chosen.by = slices.Compact(append(chosen.by, contributors...))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.given[node.UID] = chosen
	return chosen, nil
}

func (c *Controller) apply(ctx context.Context, node *corev1.Node, chosen assignment) error {
	meta := kube.MetaPatch{UID: node.UID}
	if chosen.by != nil {
		meta.Annotations = map[string]*string{view.DecidedBy: new(decision.Annotation(chosen.by))}
	}
	spec := corev1.NodeSpec{PodCIDR: chosen.ranges[0].String()}
	for _, block := range chosen.ranges {
		spec.PodCIDRs = append(spec.PodCIDRs, block.String())
	}
	_, err := kube.PatchSpec(ctx, c.host.Client.CoreV1().Nodes(), node.Name, meta, spec)
	switch {
	case apierrors.IsNotFound(err):
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.given, node.UID)
		return nil
	case err != nil && !apierrors.IsConflict(err):
		// Use the stock controller's reason, because alerts may match on it.
		c.warn(node, "CIDRAssignmentFailed", "cannot set spec.podCIDRs: %v", err)
	}
	return err
}

// rule is the modules' checked answer about one range of a node.
type rule struct {
	choices []pool.Choice
	// builtIn means that no module named a range of this family, so the next unused one is taken.
	builtIn  bool
	maskSize int64
	by       []decision.Contributor
}

func (c *Controller) decide(ctx context.Context, node *corev1.Node, cluster netip.Prefix) (rule, error) {
	family := pool.FamilyOf(cluster.Addr())
	whole := pool.Spans{pool.Whole(cluster)}
	in := &sdk.NodeCIDRInput{
		Node:         view.Meta(node),
		Family:       string(family),
		ClusterCIDRs: []string{cluster.String()},
		MaskSize:     int64(c.masks[family]),
	}
	read := func(a *sdk.NodeCIDRAnswer) (r rule, err error) {
		r.maskSize = ptr.Deref(a.MaskSize, in.MaskSize)
		r.choices, err = pool.ParseChoices(a.Ranges, family, pool.WholeCIDR, whole, "--cluster-cidr "+cluster.String())
		r.builtIn = r.choices == nil && (a.Ranges == nil || len(a.Ranges) > 0)
		return r, errors.Join(err, checkMask(r.maskSize, cluster))
	}
	decided, err := c.point.Decide(ctx, decision.Question[sdk.NodeCIDRInput, sdk.NodeCIDRAnswer]{
		Subject: decision.About("v1", "Node", node, string(family)),
		Input:   in,
		Guard: func(a *sdk.NodeCIDRAnswer) error {
			_, err := read(a)
			return err
		},
		Effect: func(a *sdk.NodeCIDRAnswer) decision.Outcome {
			r, _ := read(a)
			ranges := pool.Describe(r.choices, family)
			if r.builtIn {
				ranges = "the next unused in " + cluster.String()
			}
			return decision.Outcome{"ranges": ranges, "maskSize": fmt.Sprint(r.maskSize)}
		},
	})
	r, _ := read(&decided.Answer) // the guard has passed it
	r.by = decided.By
	return r, err
}

func (c *Controller) pick(
	ctx context.Context, node *corev1.Node, cluster netip.Prefix, serviceRanges []netip.Prefix,
) (netip.Prefix, []decision.Contributor, error) {
	r, err := c.decide(ctx, node, cluster)
	if err != nil {
		return netip.Prefix{}, nil, err
	}
	family := pool.FamilyOf(cluster.Addr())
	if r.builtIn {
		r.choices = []pool.Choice{{Span: pool.Whole(cluster), Pick: pool.Lowest, From: c.next[family]}}
	}
	free := pool.Spans{pool.Whole(cluster)}.Without(c.occupied(family, node.UID, serviceRanges))
	for _, choice := range r.choices {
		first, found := choice.Block(free, node.Name, family.Bits()-int(r.maskSize))
		if !found {
			continue
		}
		block := netip.PrefixFrom(first.Addr(family), int(r.maskSize))
		if r.builtIn {
			c.next[family] = new(pool.Whole(block).End())
		}
		return block, r.by, nil
	}
	return netip.Prefix{}, nil, fmt.Errorf("no /%d is free in %s%s", r.maskSize, cluster, decision.DescribeContributors(r.by))
}

// occupied returns the Service ranges, and the ranges of all nodes except one.
func (c *Controller) occupied(family pool.Family, except types.UID, serviceRanges []netip.Prefix) pool.Spans {
	var spans []pool.Span
	add := func(ranges ...netip.Prefix) {
		for _, prefix := range ranges {
			if pool.FamilyOf(prefix.Addr()) == family {
				spans = append(spans, pool.Whole(prefix))
			}
		}
	}
	add(c.services...)
	add(serviceRanges...)
	c.mu.Lock()
	defer c.mu.Unlock()
	for uid, given := range c.given {
		if uid != except {
			add(given.ranges...)
		}
	}
	return pool.Union(spans...)
}
