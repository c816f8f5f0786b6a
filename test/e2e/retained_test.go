package e2e

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

func retaining(class *storagev1.StorageClass) {
	class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
}

// failAfterCreate makes each volume, and then answers Internal.
func failAfterCreate() csidriver.Hooks {
	return csidriver.Hooks{AfterCreate: func(context.Context, *csi.CreateVolumeRequest, *csi.CreateVolumeResponse) error {
		return status.Error(codes.Internal, "made, but not tagged")
	}}
}

// awaitRetained waits for the record of a volume that a claim does not use.
func (w *world) awaitRetained(claim *pvc, why string) {
	w.t.Helper()
	var record corev1.PersistentVolume
	w.until("the volume is recorded as Released", func() bool {
		all, err := w.volumes().List(w.ctx, metav1.ListOptions{})
		w.must(err)
		for _, record = range all.Items {
			if strings.HasPrefix(record.Name, volumeName(claim)) && record.Status.Phase == corev1.VolumeReleased {
				return true
			}
		}
		return false
	})
	equal(w, "its reclaim policy", corev1.PersistentVolumeReclaimRetain, record.Spec.PersistentVolumeReclaimPolicy)
	w.awaitEvent("default", record.Name, "VolumeRetained", why)
}

func (w *world) bindToStaticVolume(claim *pvc) {
	w.t.Helper()
	static := create(w, w.volumes(), &corev1.PersistentVolume{ObjectMeta: named("static-" + claim.Name), Spec: corev1.PersistentVolumeSpec{
		StorageClassName: w.name, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/static"}},
	}})
	equal(w, "the claim's volume", static.Name, w.bound(claim).Name)
}

func TestAVolumeIsRetainedIfItsClaimBindsElsewhereDuringTheCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d, p := w.driver(csidriver.Options{}), w.proxy()
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags(p.flag, "--timeout=2m")...)
	for i, cacheIsBehind := range []bool{false, true} {
		proceed := make(chan struct{})
		answer := sync.OnceFunc(func() { close(proceed) })
		defer answer()
		d.SetHooks(csidriver.Hooks{BeforeCreate: func(context.Context, *csi.CreateVolumeRequest) error {
			<-proceed
			return nil
		}})
		claim := w.claim("")
		w.until("the driver is asked", func() bool { return len(d.requestsFor(claim)) > 0 })
		if cacheIsBehind {
			defer p.stall("persistentvolumeclaims")()
		}
		w.bindToStaticVolume(claim)
		answer()
		w.awaitEvent(w.name, claim.Name, "VolumeRetained")
		w.awaitRetained(claim, "another volume")
		w.awaitNoLeaks(d, i+1)
	}
}

func TestOneAlreadyExistsDoesNotLoseAVolumeThatAnEarlierCallMade(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	d.SetHooks(failAfterCreate())
	claim := w.claim("", ofClass(w.class(d.name, nil, w.another, retaining)))
	w.awaitEvent(w.name, claim.Name, "not tagged")
	w.deleteClaim(claim)
	var calls atomic.Int32
	d.SetHooks(csidriver.Hooks{BeforeCreate: func(context.Context, *csi.CreateVolumeRequest) error {
		if calls.Add(1) == 1 {
			return status.Error(codes.AlreadyExists, "try again")
		}
		return nil
	}})
	w.awaitNoLeaks(d, 1)
}

func TestAnAbandonedVolumeIsDeletedOnlyIfItsClaimNeverBoundAndItsPolicySaysSo(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	d.SetHooks(failAfterCreate())
	kept := w.claim("", ofClass(w.class(d.name, nil, w.another, retaining)))
	elsewhere, dropped := w.claim("", sized("2Gi")), w.claim("", sized("3Gi"))
	for _, claim := range []*pvc{kept, elsewhere, dropped} {
		w.awaitEvent(w.name, claim.Name, "not tagged")
	}
	w.bindToStaticVolume(elsewhere)
	for _, claim := range []*pvc{kept, elsewhere, dropped} {
		w.deleteClaim(claim)
	}

	d.SetHooks(csidriver.Hooks{})
	w.awaitNoLeaks(d, 2)
	w.awaitRetained(kept, "its reclaim policy is Retain")
	w.awaitRetained(elsewhere, "another volume")
}

func TestAVolumeThatIsTooSmallIsNotDeletedUnderRetain(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	d.SetHooks(csidriver.Hooks{AfterCreate: func(_ context.Context, _ *csi.CreateVolumeRequest, made *csi.CreateVolumeResponse) error {
		made.Volume.CapacityBytes = 1
		return nil
	}})
	claim := w.claim("", ofClass(w.class(d.name, nil, w.another, retaining)))
	w.awaitEvent(w.name, claim.Name, "the driver made 1 bytes")
	equal(w, "calls of DeleteVolume", 0, len(d.DeleteRequests()))
}

func TestAnIntentFromABackupDeletesNothing(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	d.SetHooks(failAfterCreate())
	claim := w.claim("")
	w.awaitEvent(w.name, claim.Name, "not tagged")
	backup := w.intents()[0]
	equal(w, "the label against backups", "true", backup.Labels["velero.io/exclude-from-backup"])

	// The volume is retained later, and is used where this cluster cannot see it.
	d.SetHooks(csidriver.Hooks{})
	pv := w.bound(claim)
	w.kubectl("", "patch", "pv", pv.Name, "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	w.deleteClaim(claim)
	w.must(w.volumes().Delete(w.ctx, pv.Name, metav1.DeleteOptions{}))
	awaitGone(w, w.volumes(), pv.Name)
	w.until("its intent is gone", func() bool { return len(w.intents()) == 0 })
	e.Kill()

	backup.ResourceVersion = ""
	create(w, w.configMaps(), &backup)
	w.engine(d.replaceSidecarFlags()...)
	w.until("the copy is dropped", func() bool { return len(w.intents()) == 0 })
	equal(w, "the driver's volumes", 1, len(d.Volumes()))
}

func TestStorageThatAnotherVolumeNamesIsNotDeleted(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	claim := w.claim("")
	pv := w.bound(claim)
	imported := pv.DeepCopy()
	imported.ObjectMeta, imported.Spec.ClaimRef, imported.Spec.StorageClassName = named(w.name), nil, "imported"
	imported.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	create(w, w.volumes(), imported)
	w.deleteClaim(claim)
	w.awaitEvent("default", pv.Name, "VolumeFailedDelete", "names the same storage")
	equal(w, "the driver's volumes", 1, len(d.Volumes()))
	w.must(w.volumes().Delete(w.ctx, imported.Name, metav1.DeleteOptions{}))
	w.awaitNoLeaks(d, 0)
}

func TestAClaimLeavesADeletedNodeWhileItsRequestIsStillOpen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{TopologyKey: w.zoneKey()})
	w.class(d.name, nil, late)
	lost, other := w.node(d, w.zoneKey(), "a"), w.node(d, w.zoneKey(), "b")
	w.engine(d.replaceSidecarFlags("--strict-topology")...)
	d.SetHooks(csidriver.Hooks{AfterCreate: func(_ context.Context, r *csi.CreateVolumeRequest, _ *csi.CreateVolumeResponse) error {
		if r.AccessibilityRequirements.Preferred[0].Segments[w.zoneKey()] == "a" {
			return status.Error(codes.Internal, "the zone is down")
		}
		return nil
	}})
	claim := w.claim("", annotated(selectedNode, lost))
	w.awaitEvent(w.name, claim.Name, "the zone is down")
	w.must(w.client.CoreV1().Nodes().Delete(w.ctx, lost, metav1.DeleteOptions{}))
	w.until("the claim has no node", func() bool { return get(w, w.claims(), claim.Name).Annotations[selectedNode] == "" })
	w.edit(claim, annotated(selectedNode, other))
	equal(w, "the volume's zone", []string{"b"}, w.bound(claim).Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values)

	d.SetHooks(csidriver.Hooks{})
	w.awaitNoLeaks(d, 2)
	w.awaitRetained(claim, "another volume")
}

func TestARefusedRequestIsTriedAgainWithOrdinaryBackOff(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t, "--retry-interval-max=1h")
	var calls atomic.Int32
	d.SetHooks(csidriver.Hooks{BeforeCreate: func(context.Context, *csi.CreateVolumeRequest) error {
		if calls.Add(1) <= 3 {
			return status.Error(codes.AlreadyExists, "try again")
		}
		return nil
	}})
	w.bound(w.claim(""))
}
