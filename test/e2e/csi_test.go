package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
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

func TestAClaimBecomesARequestAndAVolume(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{SingleNodeMultiWriter: true, ModifyVolume: true})
	w.class(d.name, files{"type": "fast", "csi.storage.k8s.io/fstype": "xfs"}, func(c *storagev1.StorageClass) {
		c.MountOptions = []string{"noatime"}
	})
	create(w, w.client.StorageV1().VolumeAttributesClasses(), &storagev1.VolumeAttributesClass{
		ObjectMeta: named(w.name),
		DriverName: d.name,
		Parameters: files{"iops": "500"},
	})
	e := w.engine(d.replaceSidecarFlags()...)

	claim := w.claim("", withAccessModes(corev1.ReadWriteOnce, corev1.ReadOnlyMany), func(c *pvc) {
		c.Spec.VolumeAttributesClassName = &w.name
	})
	mount := &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: "xfs", MountFlags: []string{"noatime"}}}
	equal(w, "the request", &csi.CreateVolumeRequest{
		Name:              volumeName(claim),
		CapacityRange:     &csi.CapacityRange{RequiredBytes: gibibyte},
		Parameters:        files{"type": "fast"},
		MutableParameters: files{"iops": "500"},
		VolumeCapabilities: []*csi.VolumeCapability{
			{AccessType: mount, AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER}},
			{AccessType: mount, AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY}},
		},
	}, w.request(d, claim))
	pv := w.bound(claim)
	equal(w, "provisioned-by", d.name, pv.Annotations["pv.kubernetes.io/provisioned-by"])
	equal(w, "the file system", "xfs", pv.Spec.CSI.FSType)
	equal(w, "the attributes class", &w.name, pv.Spec.VolumeAttributesClassName)
	w.awaitEvent(w.name, claim.Name, "ProvisioningSucceeded", pv.Name)

	raw := w.claim("", block, withAccessModes(corev1.ReadWriteOncePod))
	equal(w, "a block volume's capabilities", []*csi.VolumeCapability{{
		AccessType: &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}},
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER},
	}}, w.request(d, raw).VolumeCapabilities)
	w.deleteClaim(raw)
	w.awaitNoLeaks(d, 1)
	e.awaitMetric(`controller_persistentvolumeclaim_provision_total{class="` + w.name + `",source=""} 2`)
	e.awaitMetric(`controller_persistentvolume_delete_total{class="` + w.name + `"} \d`)
}

func TestClaimsThatCannotBeServedAreToldWhy(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	create(w, w.client.StorageV1().VolumeAttributesClasses(), &storagev1.VolumeAttributesClass{
		ObjectMeta: named(w.name),
		DriverName: d.name,
		Parameters: files{"iops": "500"},
	})
	having := func(parameters files) claimEdit { return ofClass(w.class(d.name, parameters, w.another)) }
	const secret = "csi.storage.k8s.io/provisioner-secret-"
	for want, edit := range map[string]claimEdit{
		"spec.selector":                          func(c *pvc) { c.Spec.Selector = &metav1.LabelSelector{MatchLabels: files{"a": "b"}} },
		"does not support those":                 func(c *pvc) { c.Spec.VolumeAttributesClassName = &w.name },
		"did you mean csi.storage.k8s.io/fstype": having(files{"csi.storage.k8s.io/fstyp": "xfs"}),
		"both give the file system":              having(files{"csi.storage.k8s.io/fstype": "xfs", "fsType": "ext4"}),
		"one name and one namespace":             having(files{secret + "name": "s"}),
		"${pvc.name} has no value":               having(files{secret + "name": "s", secret + "namespace": "${pvc.name}"}),
		`secrets "absent" not found`:             having(files{secret + "name": "absent", secret + "namespace": w.name}),
		"left to the volume populator": func(c *pvc) {
			c.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Backup", Name: "b"}
		},
	} {
		w.awaitEvent(w.name, w.claim("", edit).Name, want)
	}
	equal(w, "requests", 0, len(d.CreateRequests()))
	equal(w, "intents", 0, len(w.intents()))
}

func TestSecretsReachTheDriverAndNothingElse(t *testing.T) {
	t.Parallel()
	const password = "hunter2-sesame"
	w := newWorld(t)
	d := w.driver(csidriver.Options{})
	create(w, w.client.CoreV1().Secrets(w.name), &corev1.Secret{ObjectMeta: named("team-a"), StringData: files{"password": password}})
	w.class(d.name, files{
		"csi.storage.k8s.io/provisioner-secret-name":      "${pvc.annotations['team']}",
		"csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
		"csi.storage.k8s.io/node-stage-secret-name":       "${pv.name}",
		"csi.storage.k8s.io/node-stage-secret-namespace":  "keys",
	})
	// At this verbosity the log also has the refusal of the engine's look for webhook configurations, which it expects.
	w.lacksPermissions = true
	e := w.engine(d.replaceSidecarFlags("-v=10")...)
	w.activate("spy", rego(`answer := {"parameters": {"input": json.marshal(input)}}`))
	d.SetHooks(csidriver.Hooks{BeforeCreate: func(_ context.Context, r *csi.CreateVolumeRequest) error {
		return status.Errorf(codes.Internal, "cannot log in with %s", r.Secrets["password"])
	}})
	claim := w.claim("", annotated("team", "team-a"))
	w.awaitEvent(w.name, claim.Name, "ProvisioningFailed", "cannot log in with ***")
	intent := w.intents()[0].Data[string(claim.UID)+".json"]
	d.SetHooks(csidriver.Hooks{})

	request := w.request(d, claim)
	equal(w, "the secrets to create", files{"password": password}, request.Secrets)
	equal(w, "the node's secret", &corev1.SecretReference{Namespace: "keys", Name: volumeName(claim)},
		w.bound(claim).Spec.CSI.NodeStageSecretRef)
	w.deleteClaim(claim)
	w.awaitNoLeaks(d, 0)
	equal(w, "the secrets to delete", files{"password": password}, d.DeleteRequests()[0].Secrets)
	// At this verbosity the log has protobuf bodies as hex dumps, 16 bytes a line.
	dumped := strings.NewReplacer(`|\n`, "", " ", "").Replace(e.Log())
	for place, text := range map[string]string{"intent": intent, "module's input": request.Parameters["input"], "log": dumped} {
		if text == "" || strings.Contains(text, password[:7]) || strings.Contains(text, password[7:]) {
			t.Errorf("the %s is empty, or has the secret", place)
		}
	}
}

func TestAVolumeIsDeletedWhicheverGoesFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{Publish: true})
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags()...)

	claim := w.claim("")
	pv := w.bound(claim)
	w.must(w.volumes().Delete(w.ctx, pv.Name, metav1.DeleteOptions{}))
	w.awaitNoLeaks(d, 1)
	w.deleteClaim(claim)
	w.awaitNoLeaks(d, 0)

	claim = w.claim("")
	pv = w.bound(claim)
	attachments := w.client.StorageV1().VolumeAttachments()
	create(w, attachments, &storagev1.VolumeAttachment{ObjectMeta: named(w.name), Spec: storagev1.VolumeAttachmentSpec{
		Attacher: d.name, NodeName: "n1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &pv.Name},
	}})
	w.deleteClaim(claim)
	w.awaitEvent("default", pv.Name, "VolumeFailedDelete", "attached to node n1")
	w.awaitNoLeaks(d, 1)
	w.must(attachments.Delete(w.ctx, w.name, metav1.DeleteOptions{}))
	w.awaitNoLeaks(d, 0)
}

func TestRetainKeepsTheData(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	w.cli(0, "push", checkout+"/policies/storage-tiers")
	claim := w.claim("", annotated("trimtab.dev/reclaim-policy", "Retain"))
	pv := w.bound(claim)
	equal(w, "the reclaim policy", corev1.PersistentVolumeReclaimRetain, pv.Spec.PersistentVolumeReclaimPolicy)
	w.deleteClaim(claim)
	w.must(w.volumes().Delete(w.ctx, pv.Name, metav1.DeleteOptions{}))
	awaitGone(w, w.volumes(), pv.Name)
	equal(w, "intents", 0, len(w.intents()))
	equal(w, "the driver's volumes", 1, len(d.Volumes()))
}

func TestThePhasesTimeMovesOnlyWithThePhase(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	pv := w.bound(w.claim(""))
	// A time that no write could give again by chance.
	const long = "2001-02-03T04:05:06Z"
	w.kubectl("", "patch", "pv", pv.Name, "--subresource=status", "-p", `{"status":{"lastPhaseTransitionTime":"`+long+`"}}`)
	for _, policy := range []string{"Retain", "Delete"} {
		w.kubectl("", "patch", "pv", pv.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"`+policy+`"}}`)
		w.until("the finalizer follows "+policy, func() bool {
			return slices.Contains(get(w, w.volumes(), pv.Name).Finalizers, pvFinalizer) == (policy == "Delete")
		})
	}
	equal(w, "the time", long, w.kubectl("", "get", "pv", pv.Name, "-o", "jsonpath={.status.lastPhaseTransitionTime}"))
}

func TestBesideTheSidecarOnlyOurOwnClassesAreServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{})
	w.class("trimtab.dev/"+d.name, nil)
	w.engine("--csi-address", d.socket)
	theirs := w.claim("", ofClass(w.class(d.name, nil, w.another)))
	w.awaitEvent(w.name, theirs.Name, "ExternalProvisioning")

	ours := w.claim("")
	equal(w, "provisioned-by", "trimtab.dev/"+d.name, w.bound(ours).Annotations["pv.kubernetes.io/provisioned-by"])
	w.deleteClaim(ours)
	w.awaitNoLeaks(d, 0)
	equal(w, "requests for the sidecar's claim", 0, len(d.requestsFor(theirs)))
}

func TestVolumesThatNoPersistentVolumeNamesAreReportedAndKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{ListVolumes: true, PageSize: 2})
	w.class(d.name, nil)
	e := w.engine(d.replaceSidecarFlags("--orphan-check-interval=50ms")...)
	for range 3 {
		w.bound(w.claim(""))
	}
	stray := d.AddVolume("stray", gibibyte)
	e.awaitMetric(`trimtab_storage_orphaned_volumes{backend="` + d.name + `"} 1`)
	e.awaitLog("count=1 ids=[" + stray + "]")
	equal(w, "reports", 1, strings.Count(e.Log(), "no PersistentVolume names"))
	equal(w, "deletions", 0, len(d.DeleteRequests()))
}

func TestAVolumeThatIsNotWhatWasAskedForIsDeleted(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	var spoilt atomic.Bool
	d.SetHooks(csidriver.Hooks{AfterCreate: func(_ context.Context, _ *csi.CreateVolumeRequest, r *csi.CreateVolumeResponse) error {
		if r.Volume.CapacityBytes = 0; !spoilt.Swap(true) {
			r.Volume.CapacityBytes = 1
		}
		return nil
	}})
	claim := w.claim("")
	equal(w, "the size, where the driver gives none", "1Gi", w.bound(claim).Spec.Capacity.Storage().String())
	w.awaitEvent(w.name, claim.Name, fmt.Sprintf("made 1 bytes where %d", gibibyte))
	w.awaitNoLeaks(d, 1)
}
