package endpoints

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/endpointslice/topologycache"

	"github.com/trimtab/trimtab/sdk"
)

// overload is how much more than its share an endpoint may get under topology-mode Auto.
const overload float64 = 0.2

// weight is a node's part in the census.
type weight struct {
	zone     string
	milliCPU int64
	counts   bool
}

func weigh(node *corev1.Node) weight {
	_, control := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	_, condition := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	ready := condition != nil && condition.Status == corev1.ConditionTrue
	return weight{node.Labels[corev1.LabelTopologyZone], node.Status.Allocatable.Cpu().MilliValue(), ready && !control && !master}
}

// zoneCapacity is where traffic is taken to come from. It is replaced, never changed.
type zoneCapacity struct {
	zones []sdk.ZoneCapacity
	// shares is nil if a node that counts has no zone or no CPU.
	shares []float64
}

func (c *Controller) countCapacity() *zoneCapacity {
	nodes, _ := c.nodes.List(labels.Everything()) // a lister's List does not fail
	return capacityOf(nodes)
}

func capacityOf(nodes []*corev1.Node) *zoneCapacity {
	byZone, complete := map[string]int64{}, true
	var total int64
	for _, node := range nodes {
		w := weigh(node)
		if complete = complete && (!w.counts || (w.zone != "" && w.milliCPU > 0)); w.counts && w.zone != "" {
			byZone[w.zone] += w.milliCPU
			total += w.milliCPU
		}
	}
	c := &zoneCapacity{}
	for _, name := range slices.Sorted(maps.Keys(byZone)) {
		c.zones = append(c.zones, sdk.ZoneCapacity{Name: name, CPU: float64(byZone[name]) / 1000})
		if complete {
			c.shares = append(c.shares, float64(byZone[name])/float64(total))
		}
	}
	return c
}

// hintedIn has the one zone that each pod is published for, where it is one.
func hintedIn(existing []*discoveryv1.EndpointSlice, family discoveryv1.AddressType) map[types.UID]string {
	zones := map[types.UID]string{}
	for _, slice := range existing {
		for _, e := range slice.Endpoints {
			if slice.AddressType == family && e.TargetRef != nil && e.Hints != nil && len(e.Hints.ForZones) == 1 {
				zones[e.TargetRef.UID] = e.Hints.ForZones[0].Name
			}
		}
	}
	return zones
}

// zoneShare is one zone's endpoints while they are spread.
type zoneShare struct {
	name          string
	least, target float64
	// fixed counts the endpoints that a module hinted here.
	fixed   int
	movable []*discoveryv1.Endpoint
}

func (a *zoneShare) size() float64 { return float64(a.fixed + len(a.movable)) }

// spread gives each zone its share of the ready endpoints, by Kubernetes' rule,
// or says why not. topologycache deals them out anew, in map order, each time
// that it dislikes a slice; here they keep the zone they had unless they must move.
func spread(ready []*discoveryv1.Endpoint, given map[string]sdk.Hint, had map[types.UID]string, c *zoneCapacity) (whyNot string) {
	switch {
	case len(c.shares) < 2:
		return topologycache.InsufficientNodeInfo
	case len(ready) < len(c.shares):
		return topologycache.InsufficientNumberOfEndpoints
	case slices.ContainsFunc(ready, func(e *discoveryv1.Endpoint) bool { return e.Zone == nil }):
		return topologycache.NoZoneSpecified
	}
	var zones []*zoneShare
	zone := func(name string) *zoneShare {
		i := slices.IndexFunc(zones, func(a *zoneShare) bool { return a.name == name })
		if i < 0 {
			i, zones = len(zones), append(zones, &zoneShare{name: name})
		}
		return zones[i]
	}
	spare := float64(len(ready))
	for i, share := range c.shares {
		a, due := zone(c.zones[i].Name), share*float64(len(ready))
		a.least = math.Ceil(due * (1 / (1 + overload)))
		a.target, spare = max(due, a.least), spare-a.least
	}
	if spare < 0 {
		return topologycache.MinAllocationExceedsOverloadThreshold
	}
	settled := true
	for _, e := range ready {
		if hint, fixed := given[e.TargetRef.Name]; fixed {
			for _, name := range hint.Zones {
				zone(name).fixed++
			}
			continue
		}
		name, hinted := had[e.TargetRef.UID]
		if !hinted || (name != *e.Zone && zone(name).least == 0) {
			name, settled = *e.Zone, false
		}
		zone(name).movable = append(zone(name).movable, e)
	}
	for rebalance(zones, settled) {
	}
	for _, a := range zones {
		hints := &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: a.name}}}
		for _, e := range a.movable {
			e.Hints = hints
		}
	}
	return ""
}

// rebalance moves one endpoint, if a zone is overloaded or, unless all are
// settled, if that brings two zones clearly nearer their shares.
func rebalance(zones []*zoneShare, settled bool) bool {
	var from, to *zoneShare
	starved := func(a *zoneShare) bool { return a.size() < a.least }
	for _, a := range zones {
		if len(a.movable) > 0 && a.size() > a.least && (from == nil || a.size()-a.target > from.size()-from.target) {
			from = a
		}
		if to == nil || (starved(a) && !starved(to)) || (starved(a) == starved(to) && a.target-a.size() > to.target-to.size()) {
			to = a
		}
	}
	if from == nil || from == to {
		return false
	}
	surplus, lack := from.size()-from.target, to.target-to.size()
	if !starved(to) && (settled || min(surplus, lack) < 0.5 || max(surplus, lack) < 1) {
		return false
	}
	// Best is one that goes home, and next one that is away already.
	i := slices.IndexFunc(from.movable, func(e *discoveryv1.Endpoint) bool { return *e.Zone == to.name })
	if i < 0 {
		i = max(0, slices.IndexFunc(from.movable, func(e *discoveryv1.Endpoint) bool { return *e.Zone != from.name }))
	}
	to.movable = append(to.movable, from.movable[i])
	from.movable = slices.Delete(from.movable, i, i+1)
	return true
}
