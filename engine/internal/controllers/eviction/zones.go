package eviction

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

const (
	normal, partlyDown, fullyDown = "Normal", "PartialDisruption", "FullDisruption"
	excludedLabel                 = "node.kubernetes.io/exclude-disruption"
	// fewUnready is how many nodes can fail in a small zone without its being unhealthy.
	fewUnready = 2
)

// zoneHealth is the health of every zone, by Kubernetes' zone key.
type zoneHealth map[string]sdk.Zone

func zoneName(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelFailureDomainBetaZone], node.Labels[corev1.LabelTopologyZone])
}

func readiness(node *corev1.Node) *corev1.NodeCondition {
	_, ready := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	return ready
}

func isReady(node *corev1.Node) bool {
	ready := readiness(node)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

func (o Options) count(nodes []*corev1.Node) zoneHealth {
	all := zoneHealth{}
	for _, node := range nodes {
		if _, excluded := node.Labels[excludedLabel]; excluded {
			continue
		}
		key := topology.GetZoneKey(node)
		zone := all[key]
		if zone.Name, zone.Nodes = zoneName(node), zone.Nodes+1; !isReady(node) {
			zone.Unready++
		}
		all[key] = zone
	}
	for key, zone := range all {
		switch {
		case zone.Unready == zone.Nodes:
			zone.State = fullyDown
		case zone.Unready > fewUnready && float64(zone.Unready)/float64(zone.Nodes) >= o.UnhealthyShare:
			zone.State = partlyDown
		default:
			zone.State = normal
		}
		all[key] = zone
	}
	return all
}

// allDown suggests that it is the control plane that is cut off, not the nodes.
func (c zoneHealth) allDown() bool {
	for _, zone := range c {
		if zone.State != fullyDown {
			return false
		}
	}
	return len(c) > 0
}

// stockRate is full for a zone that is wholly down, since the others can take its pods.
func (o Options) stockRate(zone sdk.Zone) float64 {
	switch {
	case zone.State != partlyDown:
		return o.Rate
	case zone.Nodes > o.LargeZone:
		return o.SecondaryRate
	}
	return 0
}

type zoneAnswer = decision.ModuleAnswer[sdk.EvictionZoneAnswer]

// zoneRates are what the zones' health allows. They are replaced, never changed.
type zoneRates struct {
	zoneHealth zoneHealth
	allDown    bool
	rates      map[string]float64
	// answers are by zone, kept for when a module next fails.
	answers map[string][]zoneAnswer
	// modules is the generation that the rates are for, or -1 to ask again.
	modules int64
}

// rate is for a node's zone. One with only excluded nodes is not in the census.
func (b *zoneRates) rate(zone string, o Options) float64 {
	if rate, counted := b.rates[zone]; counted || b.allDown {
		return rate
	}
	return o.Rate
}

// zoneRatesFor asks the modules only if something has changed since before.
func (w *reconciler) zoneRatesFor(ctx context.Context, nodes []*corev1.Node, before *zoneRates) *zoneRates {
	b := &zoneRates{zoneHealth: w.options.count(nodes), rates: map[string]float64{}, answers: map[string][]zoneAnswer{}, modules: w.generation()}
	if before != nil && before.modules == b.modules && maps.Equal(before.zoneHealth, b.zoneHealth) {
		return before
	}
	if before != nil {
		maps.Copy(b.answers, before.answers)
		maps.DeleteFunc(b.answers, func(key string, _ []zoneAnswer) bool { return b.zoneHealth[key].Nodes == 0 })
	}
	if b.allDown = b.zoneHealth.allDown(); b.allDown {
		return b
	}
	keys, zones := b.zoneHealth.sorted()
	for i, key := range keys {
		// A zone is no object, so its Events go to the engine's namespace.
		subject := decision.Subject{APIVersion: "v1", Kind: "Namespace", Namespace: w.host.Namespace, Name: w.host.Namespace, Detail: "zone " + zones[i].Name}
		rate, decided, err := w.askZone(ctx, subject, zones[i], zones, b.answers[key])
		if err != nil {
			w.host.Log.Warn("holding a zone's evictions", "zone", zones[i].Name, "error", err)
			b.rates[key], b.modules = 0, -1
			continue
		}
		if decided.Skipped {
			b.modules = -1
		}
		b.rates[key], b.answers[key] = rate, decided.Answers
		if before != nil && (before.rates[key] != b.rates[key] || before.zoneHealth[key].State != zones[i].State) {
			w.host.Log.Info("zone", "name", zones[i].Name, "state", zones[i].State, "nodesPerSecond", b.rates[key], "by", decided.By)
		}
	}
	return b
}

func (w *reconciler) askZone(ctx context.Context, subject decision.Subject, zone sdk.Zone, all []sdk.Zone, last []zoneAnswer) (float64, decision.Decision[sdk.EvictionZoneAnswer], error) {
	in := &sdk.EvictionZoneInput{Zone: zone, Zones: all, NodesPerSecond: w.options.stockRate(zone)}
	rate := func(a *sdk.EvictionZoneAnswer) float64 { return *cmp.Or(a.NodesPerSecond, &in.NodesPerSecond) }
	decided, err := w.zonePoint.Decide(ctx, decision.Question[sdk.EvictionZoneInput, sdk.EvictionZoneAnswer]{
		Subject: subject, Input: in, Guard: checkZone, LastAnswers: last,
		Effect: func(a *sdk.EvictionZoneAnswer) decision.Outcome {
			return decision.Outcome{"nodesPerSecond": fmt.Sprint(rate(a))}
		},
	})
	if decided.Reused {
		// That answer was about another state of the zone, so it may only slow it.
		return min(rate(&decided.Answer), in.NodesPerSecond), decided, err
	}
	return rate(&decided.Answer), decided, err
}

func checkZone(answer *sdk.EvictionZoneAnswer) error {
	if rate := answer.NodesPerSecond; rate != nil && *rate < 0 {
		return fmt.Errorf("nodesPerSecond is %g; want 0 or more", *rate)
	}
	return nil
}

// zoneLimiter is when each zone's last node had its turn. The burst is one.
type zoneLimiter map[string]time.Time

func (p zoneLimiter) note(zone string, at time.Time) {
	if at.After(p[zone]) {
		p[zone] = at
	}
}

// next is when a zone's next turn is. There is none at a rate of zero.
func (p zoneLimiter) next(zone string, rate float64) (at time.Time, ever bool) {
	if rate <= 0 {
		return time.Time{}, false
	}
	return p[zone].Add(time.Duration(min(1/rate, view.MaxSeconds) * float64(time.Second))), true
}
