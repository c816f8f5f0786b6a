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
	"k8s.io/client-go/tools/cache"
	"k8s.io/endpointslice/topologycache"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/sdk"
)

// stalePatience is how long the cache may lag before the API server is asked.
// A slice that came and went during a relist never shows at all.
const stalePatience = 3 * time.Second

var errStale = errors.New("the cache lacks our last write")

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
	return managedBy(loop.Indexed[discoveryv1.EndpointSlice](c.slices, byService, key.String()), managers...)
}

// slicesOf returns the slices that the job may write. A running stock controller
// would wait for ever for one that was relabelled, so only in its place are its slices ours.
func (c *Controller) slicesOf(ctx context.Context, service *corev1.Service, l *listing, j job) ([]*discoveryv1.EndpointSlice, error) {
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
		live, err := c.host.Client.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
		if err != nil {
			return nil, err
		}
		found = nil
		for i := range live.Items {
			found = append(found, &live.Items[i])
		}
		found = managedBy(found, managers...)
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

// apply removes last, so that an endpoint that moves is never in no slice.
func (c *Controller) apply(ctx context.Context, service *corev1.Service, p plan, trigger time.Time) error {
	client := c.host.Client.DiscoveryV1()
	for _, slice := range p.create {
		if service.DeletionTimestamp != nil {
			break
		}
		slice.Annotations = stamped(slice.Annotations, trigger)
		made, err := client.EndpointSlices(slice.Namespace).Create(ctx, slice, metav1.CreateOptions{})
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			break
		} else if err != nil {
			return fmt.Errorf("create an EndpointSlice: %w", err)
		}
		c.tracker.Update(made)
		c.changes.WithLabelValues("create").Inc()
	}
	for _, slice := range p.update {
		slice.Annotations = stamped(slice.Annotations, trigger)
		written, err := client.EndpointSlices(slice.Namespace).Update(ctx, slice, metav1.UpdateOptions{})
		if err != nil {
			return fmt.Errorf("update EndpointSlice %s: %w", slice.Name, err)
		}
		c.tracker.Update(written)
		c.changes.WithLabelValues("update").Inc()
	}
	for _, slice := range p.remove {
		// Before the call, since its event may come first.
		c.tracker.ExpectDeletion(slice)
		if err := client.EndpointSlices(slice.Namespace).Delete(ctx, slice.Name, loop.Exactly(slice)); loop.UnlessGone(err) != nil {
			c.tracker.Update(slice)
			return fmt.Errorf("delete EndpointSlice %s: %w", slice.Name, err)
		}
		c.changes.WithLabelValues("delete").Inc()
	}
	for _, slice := range p.leftovers {
		err := client.EndpointSlices(slice.Namespace).Delete(ctx, slice.Name, *metav1.NewPreconditionDeleteOptions(string(slice.UID)))
		if loop.UnlessGone(err) != nil {
			return fmt.Errorf("delete EndpointSlice %s: %w", slice.Name, err)
		}
	}
	return nil
}

// announce makes an Event when the hints come or go, or the modules' reasons change.
func (c *Controller) announce(l *listing, service *corev1.Service, want selection, decision policy.Decision[sdk.EndpointsSelectAnswer]) {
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
	if credit := policy.Credit(decision.By); credit != l.modulesNote {
		c.host.Events.Eventf(service, corev1.EventTypeNormal, "EndpointsSelected", "left out: %d, hinted: %d%.800s", len(decision.Answer.Exclude), len(decision.Answer.Hints), credit)
		l.modulesNote = credit
	}
}
