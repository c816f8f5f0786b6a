package namespace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const parallelKinds = 8

// remaining is what one round of deletion could not remove.
type remaining struct {
	mu sync.Mutex
	// objects counts by resource name, and finalizers by finalizer name.
	objects, finalizers map[string]int
	// blocking counts the objects that the later stages wait for.
	blocking     int
	failures     []string
	undiscovered map[schema.GroupVersion]error
}

func (r *remaining) discoveryErrors() (groups []string) {
	for version, err := range r.undiscovered {
		groups = append(groups, fmt.Sprintf("%s: %v", version, err))
	}
	slices.Sort(groups)
	return groups
}

func (r *remaining) err() error {
	if all := slices.Concat(r.failures, r.discoveryErrors()); len(all) > 0 {
		return errors.New(strings.Join(all, "; "))
	}
	return nil
}

// waitsForLaterStage reports whether an object has only those of Kubernetes' finalizers
// that wait for its pods or dependents. Those may be deleted in a later stage.
func waitsForLaterStage(kind kube.Kind, obj metav1.Object) bool {
	waiting := sets.New("kubernetes.io/pvc-protection", "resource.kubernetes.io/delete-protection", metav1.FinalizerDeleteDependents)
	return kind.Name() != "pods" && len(obj.GetFinalizers()) > 0 && waiting.HasAll(obj.GetFinalizers()...)
}

// empty deletes the objects stage by stage. It stops after a stage that has a failure, or an object that later stages must wait for.
func (c *Controller) empty(ctx context.Context, ns *corev1.Namespace, stages [][]kube.Kind) *remaining {
	left := &remaining{objects: map[string]int{}, finalizers: map[string]int{}}
	for _, stage := range stages {
		var group errgroup.Group
		group.SetLimit(parallelKinds)
		for _, kind := range stage {
			group.Go(func() error {
				// NotFound means that the kind has gone since it was discovered.
				if err := c.emptyKind(kube.Unlogged(ctx), ns, kind, left); kube.IgnoreNotFound(err) != nil {
					left.mu.Lock()
					defer left.mu.Unlock()
					left.failures = append(left.failures, fmt.Sprintf("%s: %v", kind.Name(), err))
				}
				return nil
			})
		}
		_ = group.Wait() // The errors are in left.failures.
		if left.blocking+len(left.failures) > 0 {
			break
		}
	}
	slices.Sort(left.failures)
	return left
}

// emptyKind deletes all objects of one kind, and adds those that remain to left.
func (c *Controller) emptyKind(ctx context.Context, ns *corev1.Namespace, kind kube.Kind, left *remaining) error {
	client := c.client.Resource(kind.GroupVersionResource).Namespace(ns.Name)
	// An aggregated server may not support every verb that it lists in discovery.
	if some, err := client.List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsMethodNotSupported(err) {
		return nil
	} else if err != nil || (len(some.Items) == 0 && some.Continue == "") {
		return err
	}

	// DeleteCollection takes only the namespace's name. Check the UID, because somebody may have
	// removed the namespace's finalizers and created it again.
	live, err := c.client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, ns.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if live.UID != ns.UID {
		return errors.New("the namespace has been made again")
	}

	objects := kube.AsObjects(kind.Metadata().In(ns.Name))
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if kind.Can("deletecollection") {
		err = client.DeleteCollection(ctx, options, metav1.ListOptions{})
	}
	if !kind.Can("deletecollection") || apierrors.IsMethodNotSupported(err) || apierrors.IsNotFound(err) {
		err = kube.Each(ctx, c.live, objects, func(obj metav1.Object) error {
			options.Preconditions = metav1.NewUIDPreconditions(string(obj.GetUID()))
			return kube.IgnoreNotFound(client.Delete(ctx, obj.GetName(), options))
		})
	}
	if kube.IgnoreNotFound(err) != nil {
		return err
	}

	return kube.Each(ctx, c.live, objects, func(obj metav1.Object) error {
		left.mu.Lock()
		defer left.mu.Unlock()
		left.objects[kind.Name()]++
		if !waitsForLaterStage(kind, obj) {
			left.blocking++
		}
		for _, finalizer := range obj.GetFinalizers() {
			left.finalizers[finalizer]++
		}
		return nil
	})
}

// setConditions sets the conditions, with the stock controller's types and reasons. It reports whether any changed.
func setConditions(status *corev1.NamespaceStatus, left *remaining, now time.Time) (changed bool) {
	counted := func(counts map[string]int) (parts []string) {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprintf("%s (%d)", name, counts[name]))
		}
		return parts
	}
	for _, c := range []struct {
		kind                          corev1.NamespaceConditionType
		okReason, failureReason, what string
		problems                      []string
	}{
		{
			corev1.NamespaceDeletionDiscoveryFailure, "ResourcesDiscovered", "DiscoveryFailed",
			"API groups that do not answer", left.discoveryErrors(),
		},
		{
			corev1.NamespaceDeletionGVParsingFailure, "ParsedGroupVersions", "GroupVersionParsingFailed",
			"API groups that cannot be read", nil,
		},
		{
			corev1.NamespaceDeletionContentFailure, "ContentDeleted", "ContentDeletionFailed",
			"kinds that could not be deleted", left.failures,
		},
		{
			corev1.NamespaceContentRemaining, "ContentRemoved", "SomeResourcesRemain",
			"objects that remain", counted(left.objects),
		},
		{
			corev1.NamespaceFinalizersRemaining, "ContentHasNoFinalizers", "SomeFinalizersRemain",
			"finalizers that remain", counted(left.finalizers),
		},
	} {
		next := corev1.NamespaceCondition{
			Type:               c.kind,
			Status:             corev1.ConditionFalse,
			Reason:             c.okReason,
			Message:            "no " + c.what,
			LastTransitionTime: metav1.NewTime(now),
		}
		if len(c.problems) > 0 {
			next.Status = corev1.ConditionTrue
			next.Reason = c.failureReason
			next.Message = c.what + ": " + strings.Join(c.problems, ", ")
		}

		i := slices.IndexFunc(status.Conditions, func(old corev1.NamespaceCondition) bool { return old.Type == c.kind })
		if i < 0 {
			i = len(status.Conditions)
			status.Conditions = append(status.Conditions, corev1.NamespaceCondition{})
		}
		if status.Conditions[i].Status == next.Status {
			next.LastTransitionTime = status.Conditions[i].LastTransitionTime
		}
		changed = changed || status.Conditions[i] != next
		status.Conditions[i] = next
	}
	return changed
}
