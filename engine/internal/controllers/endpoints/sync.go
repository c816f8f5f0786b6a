package endpoints

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// serviceSync is one look at a Service that the engine publishes.
type serviceSync struct {
	desiredWork desiredWork
	entry       *indexedService
	pods        []*corev1.Pod
	existing    []*discoveryv1.EndpointSlice
	// published is existing, and for a frozen job also what stock left behind.
	published []*discoveryv1.EndpointSlice
	seen      *observed
}

func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (result kube.Result, _ error) {
	service, _ := c.services.Services(key.Namespace).Get(key.Name) // a lister's only error is NotFound
	desiredWork, invalid := c.desiredWorkFor(service, key)
	if invalid != nil {
		c.reportSelector(key, service, invalid)
	}
	if desiredWork.selector == nil {
		return result, c.stopPublishing(ctx, key, service)
	}
	p, err := c.begin(ctx, service, desiredWork)
	if err != nil {
		return result, err
	}
	if desiredWork.frozen {
		p.entry.reportedVersion = service.ResourceVersion
		if len(p.published) == 0 {
			return result, nil
		}
	}
	c.reportInvalidAddresses(p)

	var decided decision.Decision[sdk.EndpointsSelectAnswer]
	var held error
	if !desiredWork.leaving && !desiredWork.frozen {
		decided, held = c.decide(ctx, p.seen)
	}
	switch {
	case desiredWork.frozen || decision.Held(held):
		decided.Answer = p.seen.keepPublished(p.published)
	case held != nil:
		return result, held
	case decided.Skipped:
		result.After = decision.SkippedRetry
	}
	want := choose(p.seen, &decided.Answer, p.existing)
	if desiredWork.leaving {
		takenOver, err := c.stockHasTakenOver(ctx, key, want)
		if err != nil {
			return result, err
		}
		if takenOver {
			return result, c.stopPublishing(ctx, key, service)
		}
	}
	if err := c.publish(ctx, p, want, decided); err != nil {
		return result, err
	}
	if nodeless := p.seen.nodeless; held == nil && nodeless != nil {
		return result, fmt.Errorf("pod %s is left out, since its node %q is not known", nodeless[0].pod.Name, nodeless[0].pod.Spec.NodeName)
	}
	return result, held
}

// reportSelector makes one Event for each version of a frozen Service, though any pod's change brings a pass.
func (c *Controller) reportSelector(key cache.ObjectName, service *corev1.Service, invalid error) {
	if entry := c.selectorIndex.find(key); entry == nil || entry.reportedVersion != service.ResourceVersion {
		c.host.Events.Eventf(service, corev1.EventTypeWarning, "InvalidSelector", "annotation %s selects no new pod until it is mended: %v", selectorAnnotation, invalid)
	}
}

// reportInvalidAddresses makes an Event when the pods that are left out for their address change.
func (c *Controller) reportInvalidAddresses(p serviceSync) {
	note := strings.Join(p.seen.invalidAddresses, ", ")
	if note != "" && note != p.entry.addressesNote {
		c.host.Events.Eventf(p.seen.service, corev1.EventTypeWarning, "InvalidPodIP", "status.podIPs has a loopback, link-local or unspecified address, which is left out: %s", note)
	}
	p.entry.addressesNote = note
}

func (c *Controller) begin(ctx context.Context, service *corev1.Service, j desiredWork) (p serviceSync, err error) {
	p.desiredWork = j
	p.entry, p.pods = c.selectorIndex.list(cache.MetaObjectToName(service), j.selector)
	if p.existing, err = c.slicesOf(ctx, service, p.entry, j); err != nil {
		return p, err
	}
	p.published = p.existing
	if j.frozen {
		// A Service may be converted with the typo, and then only stock's slices have its pods.
		p.published = slices.Concat(p.existing, c.leftovers(p.entry.key, j))
		p.pods = publishedPods(p.pods, p.published)
	}
	p.entry.lacksNode.Store(true) // first, so that a node that comes meanwhile is not missed
	p.seen = c.observe(service, p.pods)
	p.entry.lacksNode.Store(p.seen.lacksNode)
	return p, nil
}

// leftovers are the slices that stock wrote before an annotated Service came to us.
func (c *Controller) leftovers(key cache.ObjectName, j desiredWork) []*discoveryv1.EndpointSlice {
	// Until the canary has an answer, a slice with stock's label may be one that we wrote in its place.
	besideStock := c.canary == nil || c.canary.AtWork()
	if !j.annotated || !besideStock {
		return nil
	}
	return c.cachedSlices(key, stocks)
}

// publish writes the slices, and orders the Endpoints. Neither waits for the other to succeed.
func (c *Controller) publish(ctx context.Context, p serviceSync, want selection, decided decision.Decision[sdk.EndpointsSelectAnswer]) error {
	key, service := p.entry.key, p.seen.service
	trigger := c.triggers.ComputeEndpointLastChangeTriggerTime(key.Namespace, service, p.pods)
	writes := pack(want, p.existing, template(service, p.desiredWork.manager), c.options.MaxPerSlice)
	writes.leftovers = c.leftovers(key, p.desiredWork)
	err := c.apply(ctx, service, writes, trigger)

	if p.desiredWork.leaving {
		c.endpointsWriter.cancel(key)
	} else {
		c.endpointsWriter.publish(key, endpointsRequest{service: service, members: p.seen.published(&decided.Answer), trigger: trigger})
	}
	if err != nil {
		c.reportFailure(key, service, err)
		return err
	}
	c.announce(p.entry, service, want, decided)
	return nil
}
