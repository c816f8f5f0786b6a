package storage

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/component-helpers/storage/volume"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall removes the finalizers that no sidecar would, and names the storage
// that nobody will delete.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	core := job.Host.Client.CoreV1()
	releaseVolume := func(ctx context.Context, pv *corev1.PersistentVolume) error {
		if !strings.HasPrefix(pv.Annotations[volume.AnnDynamicallyProvisioned], ownPrefix) {
			return nil
		}
		about := decision.About("v1", "PersistentVolume", pv, "")
		if _, handle := handleOf(pv); job.Alone() && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			job.Leave(about, "nothing will delete its storage, "+handle)
		}
		if slices.Contains(pv.Finalizers, volume.PVDeletionProtectionFinalizer) {
			job.TakeIfAlone(about, "remove its finalizer", func() error {
				patch := kube.MetaPatch{UID: pv.UID, RemoveFinalizers: []string{volume.PVDeletionProtectionFinalizer}}
				return kube.Patch(ctx, core.PersistentVolumes(), pv.Name, patch)
			})
		}
		return nil
	}
	if err := dryrun.Ask(ctx, job.Walk, kube.Volumes(), releaseVolume); err != nil {
		return err
	}
	configMaps := kube.ConfigMaps().In(job.Host.Namespace).Labelled(kube.WorkLabel + "=" + workIntent)
	if err := dryrun.Ask(ctx, job.Walk, configMaps, func(_ context.Context, cm *corev1.ConfigMap) error {
		for key, text := range cm.Data {
			about := decision.About("v1", "ConfigMap", cm, "")
			what := key
			if in, err := decodeIntent(key, text); err == nil {
				what = in.Volume.Name + " on " + in.Backend
			}
			job.Leave(about, "the volume "+what+" is half made; only an engine can finish or undo it")
		}
		return nil
	}); err != nil {
		return err
	}
	return releaseSources(ctx, job)
}

// releaseSources removes the finalizers from the claims and snapshots that were being copied.
// It skips those that a driver's own sidecar is copying, because the sidecar uses the same finalizers.
func releaseSources(ctx context.Context, job *uninstall.Job) error {
	core := job.Host.Client.CoreV1()
	claims, err := kube.FetchAll(ctx, job.Live(), kube.Claims())
	if err != nil {
		return err
	}
	copiedBySidecar := sets.New[origin]()
	for _, claim := range claims {
		from, _ := originOf(claim)
		ours := strings.HasPrefix(claim.Annotations[volume.AnnStorageProvisioner], ownPrefix)
		if from != nil && claim.Spec.VolumeName == "" && !ours {
			copiedBySidecar.Insert(*from)
		}
	}
	for _, claim := range claims {
		if slices.Contains(claim.Finalizers, cloneFinalizer) && !copiedBySidecar.Has(origin{claimKind, claim.Namespace, claim.Name}) {
			job.TakeIfAlone(decision.About("v1", claimKind, claim, ""), "remove its finalizer", func() error {
				patch := kube.MetaPatch{UID: claim.UID, RemoveFinalizers: []string{cloneFinalizer}}
				return kube.Patch(ctx, core.PersistentVolumeClaims(claim.Namespace), claim.Name, patch)
			})
		}
	}
	client, err := dynamic.NewForConfig(job.Host.REST)
	if err != nil {
		return err
	}
	releaseSnapshot := func(ctx context.Context, snap *unstructured.Unstructured) error {
		from := origin{snapshotKind, snap.GetNamespace(), snap.GetName()}
		if slices.Contains(snap.GetFinalizers(), snapshotFinalizer) && !copiedBySidecar.Has(from) {
			job.TakeIfAlone(decision.About(snap.GetAPIVersion(), snapshotKind, snap, ""), "remove its finalizer", func() error {
				return snapshotClient{client}.setFinalizer(ctx, from, finalizerAbsent)
			})
		}
		return nil
	}
	err = dryrun.Ask(ctx, job.Walk, snapshotResource(), releaseSnapshot)
	return kube.IgnoreNotFound(err)
}
