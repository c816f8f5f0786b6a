package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// unusedSuffix is appended to the claim's UID in the claimRef of a volume that the claim does not use.
// With the real UID, the binder could bind the claim to that volume.
const unusedSuffix = "-unused"

const reasonBoundElsewhere = "the claim went to another volume, which may share its storage"

// markUnused records in the intent that its claim has, or will get, another volume.
// The intent moves to another volume name, so that the usual name is free for a new decision.
func (c *Controller) markUnused(ctx context.Context, in *intent) error {
	unused := *in
	unused.Unused = true
	unused.Volume = in.Volume.DeepCopy()
	unused.Volume.Name = fmt.Sprintf("%s%s-%.4x", in.Volume.Name, unusedSuffix, sha256.Sum256([]byte(in.intentConfigMap.name)))
	if err := c.intents.replace(ctx, in, &unused); err != nil {
		return err
	}
	c.queue.Add(unused.Volume.Name)
	c.queue.Add(in.Volume.Name)
	return nil
}

// hasUnusedVolume reports whether an earlier request for the claim may have a volume, under the usual name.
func (c *Controller) hasUnusedVolume(claim types.UID) bool {
	// Check the intents before the volumes. An intent is removed only after its volume is in the cache, so one check finds it.
	if slices.ContainsFunc(c.intents.all(), func(in *intent) bool { return in.Unused && in.claim().UID == claim }) {
		return true
	}
	return len(c.volumes.Indexed(byClaim, string(claim)+unusedSuffix)) > 0
}

// whyRetained says why an intent's volume may not be deleted, or is empty if it may.
// Some drivers answer CreateVolume with a folder that was there before, and has data in it.
func (in *intent) whyRetained() string {
	switch {
	case in.Volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		return "its reclaim policy is Retain"
	case in.Unused:
		return reasonBoundElsewhere
	case !in.original:
		return "its intent may be from a backup"
	}
	return ""
}

// abandon ends an intent whose claim no longer wants its volume. CSI deletes a volume by its id,
// and the only way to learn the id is to repeat CreateVolume until the backend answers.
func (c *Controller) abandon(ctx context.Context, in *intent) error {
	if in.noVolumeCreated {
		return c.close(ctx, in)
	}

	// The Secret may have been deleted with the claim's namespace. Try without it, because the driver may not need it.
	secrets, secretErr := c.readSecret(ctx, in.Secret)
	made, err := c.create(ctx, in, secrets)
	if in.isRefusedBy(err) {
		return c.close(ctx, in)
	}
	if err == nil {
		err = c.dispose(ctx, in, made, secrets)
	}
	if err != nil {
		return fmt.Errorf("wind up volume %s, which its claim does not need: %w; %s",
			in.Volume.Name, errors.Join(err, secretErr), in.whereKept())
	}
	return nil
}

// dispose deletes the volume of an abandoned intent, or records it as retained.
func (c *Controller) dispose(ctx context.Context, in *intent, made *csi.Volume, secrets map[string]string) error {
	if len(c.volumesNaming(in.Backend, made.VolumeId)) > 0 {
		c.host.Log.Warn("dropping an intent whose volume another PersistentVolume names", "volume", in.Volume.Name, "id", made.VolumeId)
		return c.close(ctx, in)
	}

	// If a claim names no node, the engines of several nodes race for it. Each engine that loses has created an empty directory.
	b := c.backends.byName[in.Backend]
	if in.Unused && in.original && b.hostpath != nil {
		removed := b.hostpath.removeIfEmpty(in.Request.Name)
		if removed {
			return c.close(ctx, in)
		}
	}

	if why := in.whyRetained(); why != "" {
		// The intent is closed when the new PersistentVolume reaches the cache.
		return c.recordRetained(ctx, in, made, why)
	}
	if err := c.destroy(ctx, b, made.VolumeId, secrets); err != nil {
		return err
	}
	c.host.Log.Info("undid a volume whose claim is gone", "volume", in.Volume.Name, "backend", in.Backend)
	return c.close(ctx, in)
}

// recordRetained creates a PersistentVolume with the Retain policy. The binder marks it Released, because its claimRef matches no claim.
func (c *Controller) recordRetained(ctx context.Context, in *intent, made *csi.Volume, why string) error {
	pv, err := c.complete(in, made)
	if err != nil {
		return err
	}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	if in.Unused {
		pv.Spec.ClaimRef.UID += unusedSuffix
	}
	pv, err = c.host.Client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	} else if err != nil {
		return c.host.ReportRefusal(in.claim(), "record its unused volume", err)
	}
	c.announceRetained(pv, in.claim(), why)
	return nil
}

// retainIfPassedOver sets Retain on a released volume whose claim still exists and does not use it.
// The binder releases such a volume if it was created just as its claim was bound to another one.
func (c *Controller) retainIfPassedOver(ctx context.Context, pv *corev1.PersistentVolume) (retained bool, err error) {
	ref := pv.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		return false, nil
	}
	claim, err := c.liveClaim(ctx, ref)
	if err != nil || claim == nil || claim.Spec.VolumeName == pv.Name {
		return false, err
	}
	spec := corev1.PersistentVolumeSpec{
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
		ClaimRef:                      &corev1.ObjectReference{UID: ref.UID + unusedSuffix},
	}
	precondition := kube.MetaPatch{ResourceVersion: pv.ResourceVersion}
	_, err = kube.PatchSpec(ctx, c.host.Client.CoreV1().PersistentVolumes(), pv.Name, precondition, spec)
	if err != nil {
		return false, c.host.ReportRefusal(pv, "retain the volume", err)
	}
	c.announceRetained(pv, ref, reasonBoundElsewhere)
	return true, nil
}

func (c *Controller) announceRetained(pv *corev1.PersistentVolume, claim *corev1.ObjectReference, why string) {
	message := fmt.Sprintf("volume %s was made for claim %s/%s, which does not use it; it is retained, since %s",
		pv.Name, claim.Namespace, claim.Name, why)
	c.host.Events.Event(pv, corev1.EventTypeWarning, "VolumeRetained", message)
	c.host.Events.Event(claim, corev1.EventTypeWarning, "VolumeRetained", message)
	c.host.Log.Warn("retained a volume that its claim does not use", "volume", pv.Name, "why", why)
}

// leaveLostNode frees a claim whose chosen node has been deleted while the backend gave no final answer.
// It reports whether the intent was marked unused.
func (c *Controller) leaveLostNode(ctx context.Context, in *intent, claim *corev1.PersistentVolumeClaim) (unused bool, err error) {
	if in.SelectedNode == "" {
		return false, nil
	}
	_, err = c.nodes.GetOrFetch(ctx, in.SelectedNode)
	if !apierrors.IsNotFound(err) {
		return false, err
	}
	if in.Node == "" && in.Request.AccessibilityRequirements == nil {
		// The volume can be used on any node, so the request is still valid.
		return false, c.reschedule(ctx, claim, in.SelectedNode)
	}
	// The next reconcile of the claim finds that the node is gone, and sends the pod back to the scheduler.
	return true, c.markUnused(ctx, in)
}
