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
	if err := dryrun.Ask(ctx, job.Walk, "persistentvolumes", core.PersistentVolumes().List, func(ctx context.Context, pv *corev1.PersistentVolume) error {
		if !strings.HasPrefix(pv.Annotations[volume.AnnDynamicallyProvisioned], ownPrefix) {
			return nil
		}
		about := decision.About("v1", "PersistentVolume", pv, "")
		if _, handle := handleOf(pv); job.Alone && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			job.Leave(about, "nothing will delete its storage, "+handle)
		}
		if slices.Contains(pv.Finalizers, volume.PVDeletionProtectionFinalizer) {
			job.TakeIfAlone(about, "remove its finalizer", func() error {
				return kube.Patch(ctx, core.PersistentVolumes(), pv.Name, kube.MetaPatch{UID: pv.UID, RemoveFinalizers: []string{volume.PVDeletionProtectionFinalizer}})
			})
		}
		return nil
	}); err != nil {
		return err
	}
	configMaps := dryrun.Labelled(core.ConfigMaps(job.Host.Namespace).List, kube.WorkLabel+"="+workIntent)
	if err := dryrun.Ask(ctx, job.Walk, "configmaps", configMaps, func(_ context.Context, cm *corev1.ConfigMap) error {
		for key, text := range cm.Data {
			about, what := decision.About("v1", "ConfigMap", cm, ""), key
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

// releaseSources spares those that a driver's own sidecar is copying, since it uses the same finalizers.
func releaseSources(ctx context.Context, job *uninstall.Job) error {
	core := job.Host.Client.CoreV1()
	claims, err := dryrun.Fill(ctx, job.Walk, "persistentvolumeclaims", core.PersistentVolumeClaims("").List)
	if err != nil {
		return err
	}
	theirs := sets.New[origin]()
	for _, obj := range claims.List() {
		claim := obj.(*corev1.PersistentVolumeClaim)
		if from, _ := originOf(claim); from != nil && claim.Spec.VolumeName == "" && !strings.HasPrefix(claim.Annotations[volume.AnnStorageProvisioner], ownPrefix) {
			theirs.Insert(*from)
		}
	}
	for _, obj := range claims.List() {
		if claim := obj.(*corev1.PersistentVolumeClaim); slices.Contains(claim.Finalizers, cloneFinalizer) && !theirs.Has(origin{claimKind, claim.Namespace, claim.Name}) {
			job.TakeIfAlone(decision.About("v1", claimKind, claim, ""), "remove its finalizer", func() error {
				return kube.Patch(ctx, core.PersistentVolumeClaims(claim.Namespace), claim.Name, kube.MetaPatch{UID: claim.UID, RemoveFinalizers: []string{cloneFinalizer}})
			})
		}
	}
	c := &Controller{}
	if c.dynamic, err = dynamic.NewForConfig(job.Host.REST); err != nil {
		return err
	}
	err = dryrun.Ask(ctx, job.Walk, "volumesnapshots", c.snapshotAPI("volumesnapshots").List, func(ctx context.Context, snap *unstructured.Unstructured) error {
		if from := (origin{snapshotKind, snap.GetNamespace(), snap.GetName()}); slices.Contains(snap.GetFinalizers(), snapshotFinalizer) && !theirs.Has(from) {
			job.TakeIfAlone(decision.About(snap.GetAPIVersion(), snapshotKind, snap, ""), "remove its finalizer", func() error { return c.setSnapshotFinalizer(ctx, from, false) })
		}
		return nil
	})
	return kube.IgnoreNotFound(err)
}
