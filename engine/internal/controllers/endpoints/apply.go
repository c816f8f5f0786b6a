package endpoints

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/endpointslice/topologycache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// maxCacheLag is how long the cache may lag behind our writes before the API server is asked.
// A slice that was created and deleted during a relist never appears in the cache.
const maxCacheLag = 3 * time.Second

var errStale = errors.New("a cache is behind the API server")

func managedBy(all []*discoveryv1.EndpointSlice, managers ...string) (found []*discoveryv1.EndpointSlice) {
	for _, slice := range all {
		if slice.DeletionTimestamp == nil && slices.Contains(managers, managerOf(slice)) {
			found = append(found, slice)
		}
	}
	slices.SortFunc(found, func(a, b *discoveryv1.EndpointSlice) int { return strings.Compare(a.Name, b.Name) })
	return found
}

func (c *Controller) cachedSlices(key cache.ObjectName, managers ...string) []*discoveryv1.EndpointSlice {
	return managedBy(c.slices.Indexed(byService, key.String()), managers...)
}

// slicesOf returns the Service's slices that the engine may write. It includes those under stock's name only in replace mode,
// because a running stock controller would wait for ever for a slice that we relabelled.
func (c *Controller) slicesOf(
	ctx context.Context, service *corev1.Service, entry *indexedService, work desiredWork,
) ([]*discoveryv1.EndpointSlice, error) {
	managers := []string{ourManager, stockManager}
	if !work.adopts {
		managers = managers[:1]
	}

	// Set waiting before reading the cache, so that an event between the read and the check queues the Service again.
	entry.waiting.Store(true)
	found := c.cachedSlices(entry.key, managers...)
	if c.tracker.StaleSlices(service, found) {
		if entry.staleSince.IsZero() {
			entry.staleSince = c.host.Clock.Now()
		}
		if c.host.Clock.Since(entry.staleSince) < maxCacheLag {
			return nil, errStale
		}
		var err error
		if found, err = liveSlices(ctx, c.host.Client, entry.key, managers...); err != nil {
			return nil, err
		}
		c.tracker.DeleteService(service.Namespace, service.Name)
		for _, slice := range found {
			c.tracker.Update(slice)
		}
	}
	entry.waiting.Store(false)
	entry.staleSince = time.Time{}
	return found, nil
}

// withTriggerTime returns a copy of the annotations with the time at which the change began.
// kube-proxy measures its latency from that time.
func withTriggerTime(annotations map[string]string, trigger time.Time) map[string]string {
	all := make(map[string]string, len(annotations)+1)
	maps.Copy(all, annotations)
	delete(all, corev1.EndpointsLastChangeTriggerTime)
	if !trigger.IsZero() {
		all[corev1.EndpointsLastChangeTriggerTime] = trigger.UTC().Format(time.RFC3339Nano)
	}
	return all
}

// apply writes a plan. It deletes last, and only if all other writes succeeded, so that an endpoint that moves is always in some slice.
// It does the updates even if a create fails, so that deleted pods are still removed.
func (c *Controller) apply(ctx context.Context, service *corev1.Service, p plan, trigger time.Time) error {
	allCreated, createErr := c.createSlices(ctx, service, p.create, trigger)
	updateErr := c.updateSlices(ctx, p.update, trigger)
	if err := errors.Join(createErr, updateErr); err != nil {
		return err
	}
	if !allCreated {
		p.leftovers = nil // Keep stock's slices, because they may be the only ones that the Service has.
	}
	return c.deleteSlices(ctx, cache.MetaObjectToName(service), service, p)
}

// createSlices creates the slices. If the Service or its namespace is being deleted, it stops without an error.
func (c *Controller) createSlices(
	ctx context.Context, service *corev1.Service, all []*discoveryv1.EndpointSlice, trigger time.Time,
) (allCreated bool, _ error) {
	for _, slice := range all {
		if service.DeletionTimestamp != nil {
			return false, nil
		}
		slice.Annotations = withTriggerTime(slice.Annotations, trigger)
		made, err := c.host.Client.DiscoveryV1().EndpointSlices(slice.Namespace).Create(ctx, slice, metav1.CreateOptions{})
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("create an EndpointSlice: %w", err)
		}
		c.tracker.Update(made)
		c.changes.WithLabelValues("create").Inc()
	}
	return true, nil
}

// updateSlices updates the slices, and continues past one that the API server refuses.
// It stops at any other error, because the plan may be out of date.
func (c *Controller) updateSlices(ctx context.Context, all []*discoveryv1.EndpointSlice, trigger time.Time) (refusal error) {
	for _, slice := range all {
		slice.Annotations = withTriggerTime(slice.Annotations, trigger)
		written, err := c.host.Client.DiscoveryV1().EndpointSlices(slice.Namespace).Update(ctx, slice, metav1.UpdateOptions{})
		switch {
		case apierrors.IsInvalid(err) || apierrors.IsForbidden(err):
			refusal = fmt.Errorf("update EndpointSlice %s: %w", slice.Name, err)
		case err != nil:
			return fmt.Errorf("update EndpointSlice %s: %w", slice.Name, err)
		default:
			c.tracker.Update(written)
			c.changes.WithLabelValues("update").Inc()
		}
	}
	return refusal
}

// deleteSlices does the plan's deletes, after a live read has confirmed the Service that the plan is based on.
// service is nil if it is gone.
func (c *Controller) deleteSlices(ctx context.Context, key cache.ObjectName, service *corev1.Service, p plan) error {
	if len(p.remove)+len(p.leftovers) == 0 {
		return nil
	}
	if err := confirmService(ctx, c.host.Client, key, service); err != nil {
		return err
	}
	client := c.host.Client.DiscoveryV1().EndpointSlices(key.Namespace)
	for _, slice := range p.remove {
		// Expect the deletion before the call, because its event may arrive before the call returns.
		c.tracker.ExpectDeletion(slice)
		if err := client.Delete(ctx, slice.Name, kube.Exactly(slice)); kube.IgnoreNotFound(err) != nil {
			c.tracker.Update(slice)
			return fmt.Errorf("delete EndpointSlice %s: %w", slice.Name, err)
		}
		c.changes.WithLabelValues("delete").Inc()
	}
	for _, slice := range p.leftovers {
		if err := client.Delete(ctx, slice.Name, *metav1.NewPreconditionDeleteOptions(string(slice.UID))); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete EndpointSlice %s: %w", slice.Name, err)
		}
	}
	return nil
}

// reportFailure emits the same Event as the stock controller for a failed write of slices.
func (c *Controller) reportFailure(key cache.ObjectName, service *corev1.Service, err error) {
	if err == nil || errors.Is(err, errStale) {
		return
	}
	c.host.Events.Event(eventTarget(key, service), corev1.EventTypeWarning, "FailedToUpdateEndpointSlices", err.Error())
}

// eventTarget returns the object for an Event about a Service, even if the Service is gone.
func eventTarget(key cache.ObjectName, service *corev1.Service) runtime.Object {
	if service == nil {
		return &corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: key.Namespace, Name: key.Name}
	}
	return service
}

// reportSelection emits an Event when the hints are enabled or disabled, or when the modules' reasons change.
func (c *Controller) reportSelection(
	entry *indexedService, service *corev1.Service, want selection, decided decision.Decision[sdk.EndpointsSelectAnswer],
) {
	entry.auto.Store(want.auto)
	eventType := corev1.EventTypeWarning
	reason := "TopologyAwareHintsDisabled"
	message := want.whyNoHints
	switch {
	case want.auto && message == "":
		eventType = corev1.EventTypeNormal
		reason = "TopologyAwareHintsEnabled"
		message = topologycache.TopologyAwareHintsEnabled
	case !want.auto && entry.lastHintsMessage != "":
		message = topologycache.TopologyAwareHintsDisabled
	}
	if message != entry.lastHintsMessage {
		c.host.Events.Event(service, eventType, reason, message)
		entry.lastHintsMessage = message
	}
	if contributors := decision.DescribeContributors(decided.By); contributors != entry.lastModulesMessage {
		c.host.Events.Eventf(service, corev1.EventTypeNormal, "EndpointsSelected",
			"left out: %d, hinted: %d%s", len(decided.Answer.Exclude), len(decided.Answer.Hints), contributors)
		entry.lastModulesMessage = contributors
	}
}
