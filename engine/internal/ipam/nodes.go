package ipam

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

	"github.com/trimtab/trimtab/engine/internal/ipam/pool"
	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/view"
	"github.com/trimtab/trimtab/sdk"
)

// NodeOptions are kube-controller-manager's flags for nodes' pod ranges.
type NodeOptions struct {
	ClusterCIDRs       []string
	MaskIPv4, MaskIPv6 int
}

// Nodes gives each node its pod ranges, in the stock controller's place.
type Nodes struct {
	host    *loop.Host
	cluster []netip.Prefix
	masks   map[pool.Family]int
	point   *policy.Point[sdk.NodeCIDRInput, sdk.NodeCIDRAnswer]
	nodes   corelisters.NodeLister
	cidrs   networkinglisters.ServiceCIDRLister
	// queue has one worker, so that no two picks overlap.
	queue  *loop.Queue[string]
	strays prometheus.Counter

	mu sync.Mutex
	// given has each node's ranges from before they are written until the node goes.
	given map[types.UID][]netip.Prefix
}

func configureNodes(options NodeOptions) (*Nodes, error) {
	c := &Nodes{masks: map[pool.Family]int{pool.IPv4: options.MaskIPv4, pool.IPv6: options.MaskIPv6}, given: map[types.UID][]netip.Prefix{}}
	c.cluster = prefixes(options.ClusterCIDRs)
	if n := len(c.cluster); n == 0 || n != len(options.ClusterCIDRs) || n > 2 || (n == 2 && c.cluster[0].Addr().Is4() == c.cluster[1].Addr().Is4()) {
		return nil, fmt.Errorf("--cluster-cidr is %q; want a CIDR, or one for each family", options.ClusterCIDRs)
	}
	for _, cluster := range c.cluster {
		if err := checkMask(int64(c.masks[pool.FamilyOf(cluster.Addr())]), cluster); err != nil {
			return nil, fmt.Errorf("--node-cidr-mask-size-ipv4 or -ipv6: %w", err)
		}
	}
	return c, nil
}

// NewNodes asks for the informers and the point.
func NewNodes(host *loop.Host, set *policy.Set, options NodeOptions) (*Nodes, error) {
	c, err := configureNodes(options)
	if err != nil {
		return nil, err
	}
	c.host = host
	nodes := host.Informers.Core().V1().Nodes()
	c.point, c.nodes, c.cidrs = policy.Serve(set, points.NodeCIDR()), nodes.Lister(), host.Informers.Networking().V1().ServiceCIDRs().Lister()
	c.queue = loop.NewQueue(host, loop.QueueOptions{Name: "node_cidrs", RetryStart: 100 * time.Millisecond, RetryMax: time.Minute}, c.reconcile)
	c.strays = promauto.With(host.Metrics).NewCounter(prometheus.CounterOpts{Name: "trimtab_ipam_stray_node_ranges_total", Help: "Nodes found with a pod range outside --cluster-cidr."})
	c.point.OnChange(c.askAgain)
	loop.Watch(nodes.Informer(), func(was, is *corev1.Node) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if was != nil && (is == nil || is.UID != was.UID) {
			delete(c.given, was.UID)
			c.askAgain()
		}
		if is != nil && len(is.Spec.PodCIDRs) > 0 {
			c.given[is.UID] = prefixes(is.Spec.PodCIDRs)
		}
		if is != nil && (was == nil || len(is.Spec.PodCIDRs) == 0) {
			c.queue.Add(is.Name)
		}
	})
	return c, nil
}

func prefixes(texts []string) (all []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			all = append(all, prefix.Masked())
		}
	}
	return all
}

func checkMask(size int64, cluster netip.Prefix) error {
	if size < int64(cluster.Bits()) || size > int64(cluster.Addr().BitLen()) {
		return fmt.Errorf("a mask size of %d does not fit in %s", size, cluster)
	}
	return nil
}

func (c *Nodes) askAgain() {
	all, _ := c.nodes.List(labels.Everything()) // a lister's List does not fail
	for _, node := range all {
		if len(node.Spec.PodCIDRs) == 0 {
			c.queue.AddBehind(node.Name)
		}
	}
}

// Run is for the leader. It starts from a live list, since the cache may lack
// what the last leader wrote.
func (c *Nodes) Run(ctx context.Context) error {
	live, err := c.host.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	c.mu.Lock()
	for _, node := range live.Items {
		if len(node.Spec.PodCIDRs) > 0 {
			c.given[node.UID] = prefixes(node.Spec.PodCIDRs)
		}
	}
	c.mu.Unlock()
	c.queue.Run(ctx)
	return nil
}

func (c *Nodes) reconcile(ctx context.Context, name string) (loop.Result, error) {
	node, _ := c.nodes.Get(name) // a lister's only error is NotFound
	if node == nil {
		return loop.Result{}, nil
	}
	if len(node.Spec.PodCIDRs) > 0 {
		c.inspect(node)
		return loop.Result{}, nil
	}
	ranges, by, err := c.choose(ctx, node)
	if err != nil {
		return loop.Result{}, err
	}
	return loop.Result{}, c.apply(ctx, node, ranges, by)
}

func (c *Nodes) warn(node *corev1.Node, reason, format string, args ...any) {
	c.host.Events.Eventf(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}, corev1.EventTypeWarning, reason, format, args...)
}

// inspect only warns, since a node's ranges cannot be changed.
func (c *Nodes) inspect(node *corev1.Node) {
	for _, has := range prefixes(node.Spec.PodCIDRs) {
		if !slices.ContainsFunc(c.cluster, func(cluster netip.Prefix) bool { return cluster.Contains(has.Addr()) && has.Bits() >= cluster.Bits() }) {
			c.warn(node, "CIDROutOfRange", "the node's range %s is outside --cluster-cidr %s", has, c.cluster)
			c.strays.Inc()
		}
		if len(c.occupied(pool.FamilyOf(has.Addr()), node.UID).Within(pool.Whole(has))) > 0 {
			c.warn(node, "CIDROverlap", "the node's range %s overlaps another node's, or a ServiceCIDR", has)
		}
	}
}

// choose gives a node the same ranges as before, since a write whose answer was lost may have been made.
func (c *Nodes) choose(ctx context.Context, node *corev1.Node) (ranges []netip.Prefix, by []policy.Voice, _ error) {
	c.mu.Lock()
	ranges = c.given[node.UID]
	c.mu.Unlock()
	if ranges != nil {
		return ranges, nil, nil
	}
	for _, cluster := range c.cluster {
		block, voices, err := c.pick(ctx, node, cluster)
		if err != nil {
			if !policy.Held(err) {
				c.warn(node, "CIDRNotAvailable", "%s", err)
			}
			return nil, nil, err
		}
		ranges, by = append(ranges, block), slices.Compact(append(by, voices...))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.given[node.UID] = ranges
	return ranges, by, nil
}

func (c *Nodes) apply(ctx context.Context, node *corev1.Node, ranges []netip.Prefix, by []policy.Voice) error {
	meta := loop.MetaPatch{UID: node.UID}
	if by != nil {
		meta.Annotations = map[string]*string{view.DecidedBy: new(policy.Annotation(by))}
	}
	spec := corev1.NodeSpec{PodCIDR: ranges[0].String()}
	for _, block := range ranges {
		spec.PodCIDRs = append(spec.PodCIDRs, block.String())
	}
	_, err := loop.PatchSpec(ctx, c.host.Client.CoreV1().Nodes(), node.Name, meta, spec)
	if apierrors.IsNotFound(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.given, node.UID)
	}
	return loop.UnlessGone(err)
}

func (c *Nodes) decide(ctx context.Context, node *corev1.Node, cluster netip.Prefix) (_ []pool.Choice, size int64, by []policy.Voice, err error) {
	family, whole := pool.FamilyOf(cluster.Addr()), pool.Spans{pool.Whole(cluster)}
	in := &sdk.NodeCIDRInput{Node: view.Meta(node), Family: string(family), ClusterCIDRs: []string{cluster.String()}, MaskSize: int64(c.masks[family])}
	read := func(a *sdk.NodeCIDRAnswer) (choices []pool.Choice, size int64, err error) {
		if size = in.MaskSize; a.MaskSize != nil {
			size = *a.MaskSize
		}
		choices, err = pool.ParseChoices(a.Ranges, family, false, whole, "--cluster-cidr "+cluster.String())
		if choices == nil && (a.Ranges == nil || len(a.Ranges) > 0) {
			choices = []pool.Choice{{Span: whole[0], Pick: pool.Lowest}}
		}
		return choices, size, errors.Join(err, checkMask(size, cluster))
	}
	decision, err := c.point.Decide(ctx, policy.Question[sdk.NodeCIDRInput, sdk.NodeCIDRAnswer]{
		Subject: policy.About("v1", "Node", node, string(family)), Input: in,
		Guard: func(a *sdk.NodeCIDRAnswer) error {
			_, _, err := read(a)
			return err
		},
		Effect: func(a *sdk.NodeCIDRAnswer) policy.Outcome {
			choices, size, _ := read(a)
			return policy.Outcome{"ranges": describe(choices, family), "maskSize": fmt.Sprint(size)}
		},
	})
	choices, size, _ := read(&decision.Answer) // the guard has passed it
	return choices, size, decision.By, err
}

func (c *Nodes) pick(ctx context.Context, node *corev1.Node, cluster netip.Prefix) (netip.Prefix, []policy.Voice, error) {
	choices, size, by, err := c.decide(ctx, node, cluster)
	if err != nil {
		return netip.Prefix{}, nil, err
	}
	family := pool.FamilyOf(cluster.Addr())
	free := pool.Spans{pool.Whole(cluster)}.Without(c.occupied(family, node.UID))
	for _, choice := range choices {
		if first, ok := choice.Block(free, node.Name, family.Bits()-int(size)); ok {
			return netip.PrefixFrom(first.Addr(family), int(size)), by, nil
		}
	}
	return netip.Prefix{}, nil, fmt.Errorf("no /%d is free in %s%s", size, cluster, policy.Credit(by))
}

// occupied is what all but one node have, and the Services.
func (c *Nodes) occupied(family pool.Family, but types.UID) pool.Spans {
	cidrs, _ := c.cidrs.List(labels.Everything()) // a lister's List does not fail
	var spans []pool.Span
	add := func(prefix netip.Prefix) {
		if pool.FamilyOf(prefix.Addr()) == family {
			spans = append(spans, pool.Whole(prefix))
		}
	}
	for _, n := range networksOf(cidrs) {
		add(n.prefix)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for uid, ranges := range c.given {
		for _, prefix := range ranges {
			if uid != but {
				add(prefix)
			}
		}
	}
	return pool.Union(spans...)
}
