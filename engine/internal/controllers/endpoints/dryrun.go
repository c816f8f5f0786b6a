package endpoints

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/sdk"
)

// Preview asks about each Service that the engine publishes.
func Preview(ctx context.Context, r *dryrun.Walk, options Options) (err error) {
	if !r.Wants("services") {
		return nil
	}
	c := &Controller{host: r.Host, point: decision.Serve(r.Set, points.EndpointsSelect()), selectorIndex: newSelectorIndex()}
	core := r.Host.Client.CoreV1()
	if c.namespaces, err = r.Namespaces(ctx); err != nil {
		return err
	}
	if c.nodes, err = r.Nodes(ctx); err != nil {
		return err
	}
	if c.selectorIndex.pods, err = dryrun.Fill(ctx, r, "pods", core.Pods(r.Namespace()).List); err != nil {
		return err
	}
	c.zoneCapacity.Store(c.countCapacity())
	return dryrun.Ask(ctx, r, "services", core.Services(r.Namespace()).List, func(ctx context.Context, s *corev1.Service) error {
		work, err := c.ownership(s, options.Replace)
		if err != nil && len(s.Spec.Selector) == 0 {
			r.Skip(decision.About("v1", "Service", s, ""), err)
		}
		if work.selector == nil {
			return nil
		}
		_, pods := c.selectorIndex.list(cache.MetaObjectToName(s), work.selector)
		_, err = c.decide(ctx, c.observe(s, pods))
		return err
	})
}

func (o *observed) effect(answer *sdk.EndpointsSelectAnswer) decision.Outcome {
	outcome := make(decision.Outcome, len(o.members))
	for _, pod := range answer.Exclude {
		outcome["pod "+pod] = "left out"
	}
	for _, g := range choose(o, answer, nil).groups {
		for _, e := range g.endpoints {
			hint := hintOf(e.Hints)
			names := hint.Zones
			for _, node := range hint.Nodes {
				names = append(names, "node "+node)
			}
			outcome["pod "+e.TargetRef.Name] = "published"
			if names != nil {
				outcome["pod "+e.TargetRef.Name] = "for " + strings.Join(names, ", ")
			}
		}
	}
	return outcome
}
