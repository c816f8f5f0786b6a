package endpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// desiredWork is what the engine has to do for a Service.
type desiredWork struct {
	// selector is nil if the engine publishes nothing.
	selector labels.Selector
	manager  string
	// annotated means that the selector is the annotation's.
	annotated bool
	// adopts means that the slices under stock's name are maintained too.
	adopts bool
	// leaving means that the Service belongs to the stock controller again. Our slices
	// follow its selector until the stock controller's slices have every address.
	leaving bool
	// frozen means that the annotation does not parse. No pod is added, and those
	// that are published are kept up to date until they go.
	frozen bool
}

func (c *Controller) desiredWorkFor(service *corev1.Service, key cache.ObjectName) (desiredWork, error) {
	work, err := ownership(service, c.host.Namespace, c.replacing())
	if err != nil && len(service.Spec.Selector) == 0 {
		// Select every pod of the namespace, because any of them may be published.
		work.selector = labels.Everything()
		work.frozen = true
	}
	if work.selector != nil || service == nil {
		return work, err
	}
	if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return work, err
	}

	// The Service belongs to the stock controller, but we may still have slices for it.
	// Check the selectorIndex too, because the cache may not show a slice that we just created.
	indexed := c.canary == nil && c.selectorIndex.find(key) != nil
	if indexed || c.cachedSlices(key, ourManager) != nil {
		return desiredWork{selector: labels.SelectorFromValidatedSet(service.Spec.Selector), manager: ourManager, leaving: true}, err
	}
	return desiredWork{}, err
}

// ownership returns the work that follows from the Service alone. An annotation that does not parse is
// an error even while spec.selector takes precedence, so that the user can fix it before it matters.
func ownership(service *corev1.Service, engineNamespace string, replacing bool) (desiredWork, error) {
	if service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return desiredWork{}, nil
	}
	if service.Namespace == engineNamespace && kube.IsProbe(service) {
		return desiredWork{}, nil
	}

	var selector labels.Selector
	var err error
	text, annotated := service.Annotations[selectorAnnotation]
	if annotated {
		selector, err = parseSelector(text)
	}
	switch {
	case len(service.Spec.Selector) > 0 && replacing:
		return desiredWork{selector: labels.SelectorFromValidatedSet(service.Spec.Selector), manager: stockManager, adopts: true}, err
	case len(service.Spec.Selector) > 0 || !annotated:
		return desiredWork{}, err
	}
	return desiredWork{selector: selector, manager: ourManager, annotated: true, adopts: replacing}, err
}

func parseSelector(text string) (labels.Selector, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty, which would select every pod; want a selector such as app=web")
	}
	if len(text) > maxSelector {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d; give the pods a common label, and select that", len(text), maxSelector)
	}
	return labels.Parse(text)
}

// stopPublishing removes our own slices and Endpoints from a Service that is no longer ours.
// Slices under stock's name are kept, as the stock controller keeps them.
func (c *Controller) stopPublishing(ctx context.Context, key cache.ObjectName, service *corev1.Service) error {
	// If one of our slices is not in the cache yet, its event will queue the Service again.
	left := c.cachedSlices(key, ourManager)
	// In replace mode, also delete the Endpoints if their Service is gone, or if we still have slices for it.
	// An older release did not label its Endpoints, so its slices are the only sign that they are ours.
	if c.endpointsWriter.isManaged(key) || (c.replacing() && (service == nil || left != nil)) {
		c.endpointsWriter.publish(key, endpointsRequest{service: service, remove: true})
	} else {
		c.endpointsWriter.cancel(key)
	}
	if err := c.deleteSlices(ctx, key, service, plan{remove: left}); err != nil {
		c.reportFailure(key, service, err)
		return err
	}
	c.selectorIndex.drop(key)
	c.tracker.DeleteService(key.Namespace, key.Name)
	c.triggers.forget(key)
	return nil
}

// stockHasTakenOver reports whether stock's slices have all that is wanted. The cache
// may still show slices that we deleted when the Service came to us, so a live read confirms it.
func (c *Controller) stockHasTakenOver(ctx context.Context, key cache.ObjectName, want selection) (bool, error) {
	if !covered(want, c.cachedSlices(key, stockManager)) {
		return false, nil
	}
	live, err := liveSlices(ctx, c.host.Client, key, stockManager)
	return err == nil && covered(want, live), err
}

// publishedPods returns those of the pods that a slice has.
func publishedPods(pods []*kube.Pod, in []*discoveryv1.EndpointSlice) []*kube.Pod {
	published := sets.New[types.UID]()
	for _, slice := range in {
		for _, e := range slice.Endpoints {
			if e.TargetRef != nil {
				published.Insert(e.TargetRef.UID)
			}
		}
	}
	return slices.DeleteFunc(pods, func(pod *kube.Pod) bool { return !published.Has(pod.UID) })
}

// covered reports whether theirs have exactly the addresses that are wanted.
func covered(want selection, theirs []*discoveryv1.EndpointSlice) bool {
	var wanted, found []string
	for _, g := range want.groups {
		for _, e := range g.endpoints {
			wanted = append(wanted, e.Addresses...)
		}
	}
	for _, slice := range theirs {
		for _, e := range slice.Endpoints {
			found = append(found, e.Addresses...)
		}
	}
	slices.Sort(wanted)
	slices.Sort(found)
	return theirs != nil && slices.Equal(slices.Compact(wanted), slices.Compact(found))
}
