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
	// waiting is deleted in the foreground.
	waiting
	gone
	// released has gone, and asked that its dependents stay.
	released
)

// errAcrossScopes cannot pass, so it is not retried.
var errAcrossScopes = errors.New("an object outside any namespace cannot have an owner inside one, so it is never collected")

func (c *Controller) stateOfOwner(ctx context.Context, ref metav1.OwnerReference, namespace string) (ownerState, error) {
	if c.graph.holds(ref, namespace) {
		return present, nil
	}
	key := fmt.Sprint(namespace, " ", ref.APIVersion, " ", ref.Kind, " ", ref.Name, " ", ref.UID)
	s, err, _ := c.reading.Do(key, func() (any, error) {
		if _, known := c.absent.Get(key); known {
			return gone, nil
		}
		s, err := c.read(ctx, ref, namespace)
		if err == nil && s == gone {
			c.absent.Add(key, nil)
		}
		return s, err
	})
	// Its kind's watch was behind when the owner's other dependents were set free.
	if _, spared := c.orphaning.Get(ref.UID); spared && s == gone {
		return released, err
	}
	return s.(ownerState), err
}

func (c *Controller) read(ctx context.Context, ref metav1.OwnerReference, namespace string) (ownerState, error) {
	went, _ := c.departed.Get(ref.UID)
	seenToGo := went != nil && went.(*item).isNamedBy(ref, namespace)
	kind, served, extinct := c.kindOf(ref)
	switch {
	case extinct && seenToGo:
		return gone, nil
	case !served:
		return present, fmt.Errorf("the cluster has no kind %s in %s, so whether the owner %s is gone cannot be told", ref.Kind, ref.APIVersion, ref.Name)
	case kind.Namespaced && namespace == "":
		return present, errAcrossScopes
	}
	live, err := c.liveOwner(ctx, kind, namespace, ref.Name)
	switch {
	case isObjectMissing(err, ref.Name), apierrors.IsNotFound(err) && seenToGo, err == nil && live.UID != ref.UID:
		return gone, nil
	case err != nil:
		return present, fmt.Errorf("read the owner %s %s: %w", ref.Kind, ref.Name, err)
	case itemOf(&kind, live).waits:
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

// kindOf finds the version that a reference names, or else another of the same kind:
// every version serves the same objects. extinct means that no version is served, and no server is merely away.
func (c *Controller) kindOf(ref metav1.OwnerReference) (kind kube.Kind, served, extinct bool) {
	gvk, catalog := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), c.catalog.Load()
	if kind, served = catalog.Served[gvk]; served {
		return kind, true, false
	}
	for _, kind := range catalog.Preferred {
		if isKind(ref, kind.GVK()) {
			return kind, true, false
		}
	}
	for away := range catalog.Failed {
		if away.Group == gvk.Group {
			return kube.Kind{}, false, false
		}
	}
	return kube.Kind{}, false, true
}

// successor returns an owner whose name another object now has, or nothing.
func (c *Controller) successor(ctx context.Context, it *item) (string, error) {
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

// isObjectMissing is false for the 404 of a version that is no longer served, whose objects may well exist.
func isObjectMissing(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}
