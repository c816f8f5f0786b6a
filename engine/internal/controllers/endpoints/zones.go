package endpoints

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/endpointslice/topologycache"

	"github.com/trimtab/trimtab/sdk"
)

// overload is how much more than its share an endpoint may get under topology-mode Auto.
const overload float64 = 0.2

// nodeCapacity is what one node adds to its zone's capacity.
type nodeCapacity struct {
	zone     string
	milliCPU int64
	counts   bool
}

func capacityOfNode(node *corev1.Node) nodeCapacity {
	_, control := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	_, condition := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	ready := condition != nil && condition.Status == corev1.ConditionTrue
	return nodeCapacity{node.Labels[corev1.LabelTopologyZone], node.Status.Allocatable.Cpu().MilliValue(), ready && !control && !master}
}

// zoneCapacity has each zone's CPU, which is the estimate of its share of traffic. A value is never changed once it is in use.
type zoneCapacity struct {
	zones []sdk.ZoneCapacity
	// shares is nil if a node that counts has no zone or no CPU.
	shares []float64
}

func (d *decider) countCapacity() *zoneCapacity { return capacityOf(d.nodes.List()) }

func capacityOf(nodes []*corev1.Node) *zoneCapacity {
	byZone := map[string]int64{}
	complete := true
	var total int64
	for _, node := range nodes {
		w := capacityOfNode(node)
		if w.counts && (w.zone == "" || w.milliCPU <= 0) {
			complete = false
		}
		if w.counts && w.zone != "" {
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

// hintedIn returns the zone that each published pod is hinted for. It omits a pod with no zone hint, or with several.
func hintedIn(existing []*discoveryv1.EndpointSlice, family discoveryv1.AddressType) map[types.UID]string {
	zones := map[types.UID]string{}
	for _, slice := range existing {
		for _, e := range slice.Endpoints {
			hasOneZone := e.Hints != nil && len(e.Hints.ForZones) == 1
			if slice.AddressType == family && e.TargetRef != nil && hasOneZone {
				zones[e.TargetRef.UID] = e.Hints.ForZones[0].Name
			}
		}
	}
	return zones
}

// zoneShare is one zone's endpoints while they are spread.
type zoneShare struct {
	name            string
	minimum, target float64
	// fixed counts the endpoints that a module hinted here.
	fixed   int
	movable []*discoveryv1.Endpoint
}

func (z *zoneShare) size() float64 { return float64(z.fixed + len(z.movable)) }

// spread hints each zone's share of the ready endpoints to it, by Kubernetes' rule, or says why it cannot.
// The stock topologycache reassigns all endpoints, in map order, whenever it rejects a slice's hints.
// Here an endpoint keeps its zone unless it must move.
//  1. Work out each zone's minimum and target.
//  2. Put each endpoint in the zone that it had, or else in its own.
//  3. Move endpoints one at a time until the zones are balanced.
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
		i := slices.IndexFunc(zones, func(z *zoneShare) bool { return z.name == name })
		if i < 0 {
			i = len(zones)
			zones = append(zones, &zoneShare{name: name})
		}
		return zones[i]
	}
	spare := float64(len(ready))
	for i, share := range c.shares {
		z := zone(c.zones[i].Name)
		due := share * float64(len(ready))
		z.minimum = math.Ceil(due * (1 / (1 + overload)))
		z.target = max(due, z.minimum)
		spare -= z.minimum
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
		if !hinted || (name != *e.Zone && zone(name).minimum == 0) {
			name = *e.Zone
			settled = false
		}
		zone(name).movable = append(zone(name).movable, e)
	}

	for moved := true; moved; {
		moved = rebalance(zones, settled)
	}
	for _, z := range zones {
		hints := &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: z.name}}}
		for _, e := range z.movable {
			e.Hints = hints
		}
	}
	return ""
}

// rebalance moves one endpoint, and reports whether it did. It always moves one to a zone that is below its minimum.
// Unless settled is true, it also moves one if that brings two zones clearly nearer to their targets.
func rebalance(zones []*zoneShare, settled bool) bool {
	var from, to *zoneShare
	belowMinimum := func(z *zoneShare) bool { return z.size() < z.minimum }
	needsMore := func(z, other *zoneShare) bool {
		if belowMinimum(z) != belowMinimum(other) {
			return belowMinimum(z)
		}
		return z.target-z.size() > other.target-other.size()
	}
	for _, z := range zones {
		canGive := len(z.movable) > 0 && z.size() > z.minimum
		if canGive && (from == nil || z.size()-z.target > from.size()-from.target) {
			from = z
		}
		if to == nil || needsMore(z, to) {
			to = z
		}
	}
	if from == nil || from == to {
		return false
	}
	surplus, lack := from.size()-from.target, to.target-to.size()
	smallGain := min(surplus, lack) < 0.5 || max(surplus, lack) < 1
	if !belowMinimum(to) && (settled || smallGain) {
		return false
	}

	// Prefer an endpoint that runs in the receiving zone. Next, prefer one that already runs outside the giving zone.
	i := slices.IndexFunc(from.movable, func(e *discoveryv1.Endpoint) bool { return *e.Zone == to.name })
	if i < 0 {
		i = max(0, slices.IndexFunc(from.movable, func(e *discoveryv1.Endpoint) bool { return *e.Zone != from.name }))
	}
	to.movable = append(to.movable, from.movable[i])
	from.movable = slices.Delete(from.movable, i, i+1)
	return true
}
