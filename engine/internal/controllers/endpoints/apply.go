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

// stalePatience is how long the cache may lag before the API server is asked.
// A slice that came and went during a relist never shows at all.
const stalePatience = 3 * time.Second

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
	return managedBy(kube.Indexed[discoveryv1.EndpointSlice](c.slices, byService, key.String()), managers...)
}

// slicesOf returns the slices that the job may write. A running stock controller
// would wait for ever for one that was relabelled, so only in its place are its slices ours.
func (c *Controller) slicesOf(ctx context.Context, service *corev1.Service, l *indexedService, j desiredWork) ([]*discoveryv1.EndpointSlice, error) {
	managers := []string{ours, stocks}
	if !j.adopts {
		managers = managers[:1]
	}
	// Set first, so that an event between the read and the check is not lost.
	l.waiting.Store(true)
	found := c.cachedSlices(l.key, managers...)
	if c.tracker.StaleSlices(service, found) {
		if l.staleSince.IsZero() {
			l.staleSince = c.host.Clock.Now()
		}
		if c.host.Clock.Since(l.staleSince) < stalePatience {
			return nil, errStale
		}
		var err error
		if found, err = liveSlices(ctx, c.host.Client, l.key, managers...); err != nil {
			return nil, err
		}
		c.tracker.DeleteService(service.Namespace, service.Name)
		for _, slice := range found {
			c.tracker.Update(slice)
		}
	}
	l.waiting.Store(false)
	l.staleSince = time.Time{}
	return found, nil
}

// stamped notes when the change began, from which kube-proxy measures its latency.
func stamped(annotations map[string]string, trigger time.Time) map[string]string {
	all := make(map[string]string, len(annotations)+1)
	maps.Copy(all, annotations)
	if delete(all, corev1.EndpointsLastChangeTriggerTime); !trigger.IsZero() {
		all[corev1.EndpointsLastChangeTriggerTime] = trigger.UTC().Format(time.RFC3339Nano)
	}
	return all
}

// apply deletes last, and only if all else was written, so that an endpoint that moves is never in no slice.
// It updates even if a create fails, so that pods which are gone still leave.
func (c *Controller) apply(ctx context.Context, service *corev1.Service, p plan, trigger time.Time) error {
	allCreated, createErr := c.createSlices(ctx, service, p.create, trigger)
	updateErr := c.updateSlices(ctx, p.update, trigger)
	if err := errors.Join(createErr, updateErr); err != nil {
		return err
	}
	if !allCreated {
		p.leftovers = nil // they may be all that the Service has
	}
	return c.deleteSlices(ctx, cache.MetaObjectToName(service), service, p)
}

// createSlices makes none for a Service or a namespace that is being deleted, which is no error.
func (c *Controller) createSlices(ctx context.Context, service *corev1.Service, all []*discoveryv1.EndpointSlice, trigger time.Time) (allCreated bool, _ error) {
	for _, slice := range all {
		if service.DeletionTimestamp != nil {
			return false, nil
		}
		slice.Annotations = stamped(slice.Annotations, trigger)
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

// updateSlices goes on past a slice that is refused. After any other error the plan may be out of date.
func (c *Controller) updateSlices(ctx context.Context, all []*discoveryv1.EndpointSlice, trigger time.Time) (refusal error) {
	for _, slice := range all {
		slice.Annotations = stamped(slice.Annotations, trigger)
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

// deleteSlices does the plan's deletes, once a live read has confirmed the Service that they follow from.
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
		// Before the call, since its event may come first.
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

// reportFailure gives a failed write of slices the Event that stock gives it.
func (c *Controller) reportFailure(key cache.ObjectName, service *corev1.Service, err error) {
	if err == nil || errors.Is(err, errStale) {
		return
	}
	c.host.Events.Event(eventTarget(key, service), corev1.EventTypeWarning, "FailedToUpdateEndpointSlices", err.Error())
}

// eventTarget names a Service even if it is gone.
func eventTarget(key cache.ObjectName, service *corev1.Service) runtime.Object {
	if service == nil {
		return &corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: key.Namespace, Name: key.Name}
	}
	return service
}

// announce makes an Event when the hints come or go, or the modules' reasons change.
func (c *Controller) announce(l *indexedService, service *corev1.Service, want selection, decided decision.Decision[sdk.EndpointsSelectAnswer]) {
	l.auto.Store(want.auto)
	kind, reason, note := corev1.EventTypeWarning, "TopologyAwareHintsDisabled", want.unhinted
	switch {
	case want.auto && note == "":
		kind, reason, note = corev1.EventTypeNormal, "TopologyAwareHintsEnabled", topologycache.TopologyAwareHintsEnabled
	case !want.auto && l.hintsNote != "":
		note = topologycache.TopologyAwareHintsDisabled
	}
	if note != l.hintsNote {
		c.host.Events.Event(service, kind, reason, note)
		l.hintsNote = note
	}
	if credit := decision.DescribeContributors(decided.By); credit != l.modulesNote {
		c.host.Events.Eventf(service, corev1.EventTypeNormal, "EndpointsSelected", "left out: %d, hinted: %d%s", len(decided.Answer.Exclude), len(decided.Answer.Hints), credit)
		l.modulesNote = credit
	}
}
