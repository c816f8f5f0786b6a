package endpoints

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/sdk"
)

// pass is one look at a Service that the engine publishes.
type pass struct {
	job      job
	entry    *listing
	pods     []*corev1.Pod
	existing []*discoveryv1.EndpointSlice
	seen     *observed
}

func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (result loop.Result, _ error) {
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
	p, err := c.begin(ctx, service, job)
	if err != nil {
		return result, err
	}
	var decision policy.Decision[sdk.EndpointsSelectAnswer]
	var held error
	if !job.leaving {
		decision, held = c.decide(ctx, p.seen)
	}
	switch {
	case policy.Held(held):
		decision.Answer = p.seen.standStill(p.existing)
	case held != nil:
		return result, held
	case decision.Skipped:
		result.After = policy.SkippedRetry
	}
	want := choose(p.seen, &decision.Answer, p.existing)
	if job.leaving && covered(want, c.cachedSlices(key, stocks)) {
		return result, c.withdraw(ctx, key, service)
	}
	if err := c.publish(ctx, p, want, decision); err != nil {
		return result, err
	}
	if nodeless := p.seen.nodeless; held == nil && nodeless != nil {
		return result, fmt.Errorf("pod %s is left out, since its node %q is not known", nodeless[0].pod.Name, nodeless[0].pod.Spec.NodeName)
	}
	return result, held
}

func (c *Controller) begin(ctx context.Context, service *corev1.Service, j job) (p pass, err error) {
	p.job = j
	p.entry, p.pods = c.roster.list(cache.MetaObjectToName(service), j.selector)
	if p.existing, err = c.slicesOf(ctx, service, p.entry, j); err != nil {
		return p, err
	}
	p.entry.lacksNode.Store(true) // first, so that a node that comes meanwhile is not missed
	p.seen = c.observe(service, p.pods)
	p.entry.lacksNode.Store(p.seen.lacksNode)
	return p, nil
}

// publish writes the slices, and orders the Endpoints.
func (c *Controller) publish(ctx context.Context, p pass, want selection, decision policy.Decision[sdk.EndpointsSelectAnswer]) error {
	key, service := p.entry.key, p.seen.service
	trigger := c.triggers.ComputeEndpointLastChangeTriggerTime(key.Namespace, service, p.pods)
	writes := pack(want, p.existing, template(service, p.job.manager), c.options.MaxPerSlice)
	// Until the canary has spoken, what looks like stock's may be our own.
	inherits := p.job.annotated && (c.canary == nil || c.canary.AtWork())
	if inherits {
		writes.leftovers = c.cachedSlices(key, stocks)
	}
	if err := c.apply(ctx, service, writes, trigger); err != nil {
		c.host.Events.Eventf(service, corev1.EventTypeWarning, "FailedToUpdateEndpointSlices", "%.900s", err)
		return err
	}
	c.announce(p.entry, service, want, decision)
	if p.job.adopts {
		c.legacy.publish(key, order{service: service, members: p.seen.published(&decision.Answer), trigger: trigger})
	} else if inherits {
		c.legacy.publish(key, order{service: service, remove: true})
	}
	return nil
}
