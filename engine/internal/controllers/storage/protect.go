package storage

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// These finalizers have csi-provisioner's names, so that it and this controller can each remove those that the other added.
const (
	cloneFinalizer    = "provisioner.storage.kubernetes.io/cloning-protection"
	snapshotFinalizer = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"
)

// protect keeps an origin from being deleted while it is copied.
func (c *Controller) protect(ctx context.Context, from origin) error {
	c.protecting.Lock()
	defer c.protecting.Unlock()
	if from.Kind == claimKind {
		claims := c.host.Client.CoreV1().PersistentVolumeClaims(from.Namespace)
		return kube.Patch(ctx, claims, from.Name, kube.MetaPatch{AddFinalizers: []string{cloneFinalizer}})
	}
	err := c.snapshots.setFinalizer(ctx, from, finalizerPresent)
	if apierrors.IsForbidden(err) {
		// Drivers' older roles can only read snapshots, and their restores must go on working.
		c.host.Log.Warn("restoring a snapshot unprotected; allow patch on volumesnapshots", "snapshot", from)
		return nil
	}
	return err
}

// release ends the protection of an origin that nothing is copying any more.
func (c *Controller) release(ctx context.Context, from origin) (_ kube.Result, err error) {
	c.protecting.Lock()
	defer c.protecting.Unlock()
	if len(c.claims.Indexed(byOrigin, from.String())) > 0 || c.intents.copying(from) {
		return kube.Result{}, nil
	}
	if from.Kind == snapshotKind {
		err = c.snapshots.setFinalizer(ctx, from, finalizerAbsent)
	} else if source := c.claims.GetIn(from.Namespace, from.Name); source != nil && c.protects(source) {
		claims := c.host.Client.CoreV1().PersistentVolumeClaims(from.Namespace)
		err = kube.Patch(ctx, claims, from.Name, kube.MetaPatch{UID: source.UID, RemoveFinalizers: []string{cloneFinalizer}})
	}
	if apierrors.IsNotFound(err) || (from.Kind == snapshotKind && apierrors.IsForbidden(err)) {
		return kube.Result{}, nil
	}
	return kube.Result{}, c.host.ReportRefusal(from.reference(), "remove the finalizer that protected it while it was copied", err)
}

// protects reports whether a claim's clone finalizer is this engine's to remove.
func (c *Controller) protects(source *corev1.PersistentVolumeClaim) bool {
	if !slices.Contains(source.Finalizers, cloneFinalizer) {
		return false
	}
	pv := c.volumes.Get(source.Spec.VolumeName)
	if pv == nil {
		return true
	}
	driver, _ := handleOf(pv)
	return c.backends.byName[driver] != nil
}

// These are the values of setFinalizer's wanted argument.
const (
	finalizerPresent = true
	finalizerAbsent  = false
)

func (c snapshotClient) setFinalizer(ctx context.Context, from origin, wanted bool) error {
	snapshots := c.resource("volumesnapshots").Namespace(from.Namespace)
	snap, err := getAs[snapshot](ctx, snapshots, from.Name)
	if err != nil || slices.Contains(snap.Finalizers, snapshotFinalizer) == wanted {
		return err
	}

	// A patch of a custom resource replaces the whole list. The resourceVersion keeps it from dropping a finalizer that was just added.
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = snap.ResourceVersion
	patch.Metadata.Finalizers = slices.DeleteFunc(snap.Finalizers, func(f string) bool { return f == snapshotFinalizer })
	if wanted {
		patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, snapshotFinalizer)
	}
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = snapshots.Patch(ctx, from.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	return err
}

// sweepSnapshots queues the snapshots that still have the finalizer, for example after a crash.
// Claims need no sweep, because they are watched.
func (c *Controller) sweepSnapshots(ctx context.Context) {
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := c.snapshots.resource("volumesnapshots").List(ctx, options)
		if err != nil {
			if !apierrors.IsNotFound(err) && ctx.Err() == nil {
				c.host.Log.Warn("could not look for snapshots that are still protected", "error", err)
			}
			return
		}
		for _, snap := range page.Items {
			if slices.Contains(snap.GetFinalizers(), snapshotFinalizer) {
				c.releases.AddBehind(origin{Kind: snapshotKind, Namespace: snap.GetNamespace(), Name: snap.GetName()})
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return
		}
	}
}
