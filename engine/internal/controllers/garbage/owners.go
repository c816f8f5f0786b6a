package garbage

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// ownerState is what an owner means for its dependent.
type ownerState int

const (
	present ownerState = iota
	// waiting means that the owner is being deleted in the foreground, and waits for its dependents.
	waiting
	gone
	// released means that the owner is gone, and was deleted with the orphan policy.
	released
)

// errAcrossScopes is permanent, so it is not retried.
var errAcrossScopes = errors.New("an object outside any namespace cannot have an owner inside one, so it is never collected")

func (c *Controller) stateOfOwner(ctx context.Context, ref metav1.OwnerReference, namespace string) (ownerState, error) {
	if c.graph.holds(ref, namespace) {
		return present, nil
	}
	key := fmt.Sprint(namespace, " ", ref.APIVersion, " ", ref.Kind, " ", ref.Name, " ", ref.UID)
	s, err, _ := c.reading.Do(key, func() (any, error) {
		if _, known := c.absentOwners.Get(key); known {
			return gone, nil
		}
		s, err := c.read(ctx, ref, namespace)
		if err == nil && s == gone {
			c.absentOwners.Add(key, nil)
		}
		return s, err
	})
	// The owner was deleted with the orphan policy, and this dependent was missed because its kind's watch was behind.
	if _, orphaned := c.orphaning.Get(ref.UID); orphaned && s == gone {
		return released, err
	}
	return s.(ownerState), err
}

func (c *Controller) read(ctx context.Context, ref metav1.OwnerReference, namespace string) (ownerState, error) {
	deleted, _ := c.deletedOwners.Get(ref.UID)
	seenDeleted := deleted != nil && deleted.(*item).isNamedBy(ref, namespace)
	kind, served, kindRemoved := c.kindOf(ref)
	switch {
	case kindRemoved && seenDeleted:
		return gone, nil
	case !served:
		return present, fmt.Errorf("the cluster has no kind %s in %s, so whether the owner %s is gone cannot be told",
			ref.Kind, ref.APIVersion, ref.Name)
	case kind.Namespaced && namespace == "":
		return present, errAcrossScopes
	}

	live, err := c.liveOwner(ctx, kind, namespace, ref.Name)
	missing := isObjectMissing(err, ref.Name) || (apierrors.IsNotFound(err) && seenDeleted)
	replaced := err == nil && live.UID != ref.UID
	switch {
	case missing || replaced:
		return gone, nil
	case err != nil:
		return present, fmt.Errorf("read the owner %s %s: %w", ref.Kind, ref.Name, err)
	case itemOf(&kind, live).deletingDependents:
		return waiting, nil
	}
	return present, nil
}

// liveOwner reads whatever has an owner's name, as seen from a dependent in namespace.
func (c *Controller) liveOwner(ctx context.Context, kind kube.Kind, namespace, name string) (*metav1.PartialObjectMetadata, error) {
	if !kind.Namespaced {
		namespace = ""
	}
	return c.client.Resource(kind.GroupVersionResource).Namespace(namespace).Get(kube.Unlogged(ctx), name, metav1.GetOptions{})
}

// kindOf finds the version that a reference names, or else another version of the same kind, since all serve the
// same objects. kindRemoved is true if no version is served, and that is not just because discovery of the group failed.
func (c *Controller) kindOf(ref metav1.OwnerReference) (kind kube.Kind, served, kindRemoved bool) {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	catalog := c.catalog.Load()
	if kind, served = catalog.Served[gvk]; served {
		return kind, true, false
	}
	for _, kind := range catalog.Preferred {
		if isKind(ref, kind.GVK()) {
			return kind, true, false
		}
	}
	for failed := range catalog.Failed {
		if failed.Group == gvk.Group {
			return kube.Kind{}, false, false
		}
	}
	return kube.Kind{}, false, true
}

// recreatedOwner returns the kind and name of an owner that was created again with another UID, or "".
func (c *Controller) recreatedOwner(ctx context.Context, it *item) (string, error) {
	for _, ref := range it.owners {
		kind, served, _ := c.kindOf(ref)
		if !served || isEphemeralClaimOf(ref, it) {
			continue
		}
		live, err := c.liveOwner(ctx, kind, it.namespace, ownerName(ref))
		if err == nil && live.UID != ref.UID {
			return ref.Kind + " " + ownerName(ref), nil
		} else if kube.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("read the owner %s %s: %w", ref.Kind, ref.Name, err)
		}
	}
	return "", nil
}

// isObjectMissing reports whether err is a 404 about the named object. It is false
// for the 404 of a version that is no longer served, because the object may still exist.
func isObjectMissing(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Name == name
}
