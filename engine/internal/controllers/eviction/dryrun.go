package eviction

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/sdk"
)

// PreviewPods asks about each running pod, under the taints that its node has or may get.
func PreviewPods(ctx context.Context, r *dryrun.Walk, options Options) (err error) {
	if !r.Wants("pods") {
		return nil
	}
	api := &apiCluster{client: r.Host.Client}
	if api.namespaces, err = r.Namespaces(ctx); err != nil {
		return err
	}
	if api.nodeCache, err = r.Nodes(ctx); err != nil {
		return err
	}
	rec := &reconciler{host: r.Host, options: options, cluster: api, podPoint: decision.Serve(r.Set, points.EvictionPod())}
	ahead := slices.Clip(options.taintsToAskAhead())
	return dryrun.Ask(ctx, r, "pods", r.Host.Client.CoreV1().Pods(r.Namespace()).List, func(ctx context.Context, pod *corev1.Pod) error {
		node := api.node(pod.Spec.NodeName)
		leftToStock := isDaemon(pod) && !options.Replace
		ending := pod.DeletionTimestamp != nil || isFinished(pod)
		if node == nil || ending || leftToStock {
			return nil
		}
		taints := withValues(ahead, pod)
		for _, has := range noExecute(node.Spec.Taints) {
			if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == has.Key && t.Value == has.Value }) {
				taints = append(taints, has)
			}
		}
		for _, taint := range taints {
			if _, err := rec.decidePod(ctx, pod, node, taint, nil); dryrun.Tolerate(err) != nil {
				return err
			}
		}
		return nil
	})
}

// PreviewZones asks about each zone as it is now. If the dry run names one node, it asks only about that node's zone.
func PreviewZones(ctx context.Context, r *dryrun.Walk, options Options) (err error) {
	if !r.Wants("nodes") {
		return nil
	}
	api := &apiCluster{}
	if api.nodeCache, err = r.Nodes(ctx); err != nil {
		return err
	}
	rec := &reconciler{host: r.Host, options: options, zonePoint: decision.Serve(r.Set, points.EvictionZone())}
	health := options.count(api.nodes())
	keys, zones := health.sorted()
	for i, key := range keys {
		if r.Only != nil && (api.node(r.Only.Name) == nil || topology.GetZoneKey(api.node(r.Only.Name)) != key) {
			continue
		}
		subject := decision.Subject{Kind: "Zone", Name: cmp.Or(zones[i].Name, "(unnamed)")}
		if _, _, err := rec.askZone(ctx, subject, zones[i], zones, nil); dryrun.Tolerate(err) != nil {
			return err
		}
	}
	return nil
}

func (c zoneHealth) sorted() (keys []string, zones []sdk.Zone) {
	keys = slices.Sorted(maps.Keys(c))
	for _, key := range keys {
		zones = append(zones, c[key])
	}
	return keys, zones
}

func (d podDecision) outcome() decision.Outcome {
	if d.never {
		return decision.Outcome{"leaves": "never"}
	}
	return decision.Outcome{"leaves": "after " + strconv.FormatInt(d.after, 10) + "s", "method": d.method}
}
