package garbage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// lagRetry is for an owner that is there and not in the caches: it may go without an event.
const lagRetry = time.Minute

func (c *Controller) resource(it *item) metadata.ResourceInterface {
	return c.client.Resource(it.kind.GroupVersionResource).Namespace(it.namespace)
}

// live is nil if the object has gone.
func (c *Controller) live(ctx context.Context, it *item) (*metav1.PartialObjectMetadata, error) {
	obj, err := c.resource(it).Get(kube.Unlogged(ctx), it.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && obj.UID != it.uid) {
		return nil, nil
	}
	return obj, err
}

// persist calls try with the cached version, and after each conflict with the live one.
func (c *Controller) persist(ctx context.Context, it *item, try func(*item) error) error {
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			obj, err := c.live(ctx, it)
			if obj == nil {
				return err
			}
			it = itemOf(it.kind, obj)
		}
		stale = true
		return try(it)
	})
	// Only the object's own: an owner's is wrapped.
	if status, ok := err.(*apierrors.StatusError); ok { //nolint:errorlint // see above
		return c.host.ReportRefusal(it.reference(), "collect "+it.subject().String(), kube.IgnoreNotFound(status))
	}
	return err
}

// change has whole lists, as a custom resource needs, and so the version as a precondition.
type change struct {
	Version     string                   `json:"resourceVersion"`
	Owners      *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers  *[]string                `json:"finalizers,omitempty"`
	Annotations map[string]*string       `json:"annotations,omitempty"`
}

func (c *Controller) patch(ctx context.Context, it *item, with change) (*item, error) {
	with.Version = it.version
	data, err := json.Marshal(map[string]change{"metadata": with})
	if err != nil {
		return nil, err
	}
	obj, err := c.resource(it).Patch(kube.Unlogged(ctx), it.name, types.MergePatchType, data, metav1.PatchOptions{})
	if err != nil {
		return nil, err
	}
	return itemOf(it.kind, obj), nil
}

func (c *Controller) setOwners(ctx context.Context, it *item, owners []metav1.OwnerReference) error {
	_, err := c.patch(ctx, it, change{Owners: &owners, Annotations: map[string]*string{view.Ownerless: nil}})
	return err
}

func (c *Controller) dropFinalizer(ctx context.Context, it *item, finalizer string) error {
	return c.persist(ctx, it, func(it *item) error {
		_, err := c.patch(ctx, it, change{Finalizers: new(slices.DeleteFunc(slices.Clone(it.finalizers), func(f string) bool { return f == finalizer }))})
		return err
	})
}

func (c *Controller) reconcile(ctx context.Context, uid types.UID) (result kube.Result, err error) {
	switch it := c.graph.get(uid); {
	case it == nil || c.graph.isSettled(it):
		return c.dropSpentRecord(ctx, uid)
	case !c.canary.Alone() || it.orphans:
	case it.waits && !c.graph.isBlocked(uid):
		err = c.dropFinalizer(ctx, it, metav1.FinalizerDeleteDependents)
	case !it.waits:
		err = c.persist(ctx, it, func(it *item) (err error) {
			result, err = c.collect(ctx, it)
			return err
		})
	}
	return result, err
}

// collect deletes an object if nothing owns it any more, and else drops its dead references.
func (c *Controller) collect(ctx context.Context, it *item) (kube.Result, error) {
	if it.deleting || len(it.owners) == 0 {
		return kube.Result{}, nil
	}
	var living []metav1.OwnerReference
	var spared, awaited bool
	for _, ref := range it.owners {
		s, err := c.stateOfOwner(ctx, ref, it.namespace)
		if elsewhere := c.graph.get(ref.UID); errors.Is(err, errAcrossScopes) || (s == gone && elsewhere != nil && elsewhere.namespace != "" && elsewhere.namespace != it.namespace) {
			c.host.Events.Eventf(it.reference(), corev1.EventTypeWarning, "OwnerRefInvalidNamespace", "its owner %s %s is not in its namespace", ref.Kind, ref.Name)
		}
		switch {
		case errors.Is(err, errAcrossScopes):
			return kube.Result{}, nil
		case err != nil:
			c.host.Events.Eventf(it.reference(), corev1.EventTypeWarning, "OwnerUnreadable", "it stays, since its ownerReferences cannot be followed: %v", err)
			return kube.Result{}, err
		case s == present:
			living = append(living, ref)
		}
		spared, awaited = spared || s == released, awaited || s == waiting
	}
	if len(living) == len(it.owners) {
		return kube.Result{After: lagRetry}, nil
	} else if living != nil || spared {
		return kube.Result{}, c.setOwners(ctx, it, living)
	}
	if result, stays, err := c.applyHolds(ctx, it, awaited); stays || err != nil {
		return result, err
	}
	return kube.Result{}, c.delete(ctx, it, awaited)
}

func (c *Controller) delete(ctx context.Context, it *item, awaited bool) (err error) {
	how, dependents := metav1.DeletePropagationBackground, c.graph.dependentsOf(it.uid)
	switch {
	case awaited && dependents != nil:
		how = metav1.DeletePropagationForeground
		// One that waits already may be waiting, round a cycle, for this one.
		if slices.ContainsFunc(dependents, func(d *item) bool { return d.waits }) && slices.ContainsFunc(it.owners, blocks) {
			owners := slices.Clone(it.owners)
			for i := range owners {
				owners[i].BlockOwnerDeletion = new(false)
			}
			if it, err = c.patch(ctx, it, change{Owners: &owners}); err != nil {
				return err
			}
		}
	case slices.Contains(it.finalizers, metav1.FinalizerOrphanDependents):
		how = metav1.DeletePropagationOrphan
	case slices.Contains(it.finalizers, metav1.FinalizerDeleteDependents):
		how = metav1.DeletePropagationForeground
	}
	options := kube.Exactly(it.GetObjectMeta())
	options.PropagationPolicy = &how
	return c.resource(it).Delete(kube.Unlogged(ctx), it.name, options)
}

// orphan lets an owner go once no dependent names it.
func (c *Controller) orphan(ctx context.Context, uid types.UID) (kube.Result, error) {
	owner := c.graph.get(uid)
	if owner == nil || !owner.orphans || !c.canary.Alone() {
		return kube.Result{}, nil
	}
	// Asked first, so that the dependents are from caches that were complete.
	unlisted := c.unsynced()
	var group errgroup.Group
	group.SetLimit(c.options.Workers)
	for _, dependent := range c.graph.dependentsOf(uid) {
		group.Go(func() error {
			return c.persist(ctx, dependent, func(it *item) error {
				return c.setOwners(ctx, it, slices.DeleteFunc(slices.Clone(it.owners), func(ref metav1.OwnerReference) bool { return ref.UID == uid }))
			})
		})
	}
	if err := group.Wait(); err != nil {
		return kube.Result{}, err
	}
	if unlisted != nil {
		err := fmt.Errorf("%s cannot be listed, and a dependent there would be deleted later; mend that, or remove the orphan finalizer yourself", strings.Join(unlisted, ", "))
		c.host.Events.Event(owner.reference(), corev1.EventTypeWarning, "OrphaningWaits", err.Error())
		return kube.Result{}, err
	}
	return kube.Result{}, c.dropFinalizer(ctx, owner, metav1.FinalizerOrphanDependents)
}
