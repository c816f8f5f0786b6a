package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// The tests in this file use provisioners with fixed names, so none is parallel.

func TestAModuleChoosesAmongThreeBackends(t *testing.T) {
	w := newWorld(t)
	first, second := w.driver(csidriver.Options{}), w.driver(csidriver.Options{Name: "second." + w.name + ".test"})
	root := filepath.Join(w.dir, "volumes")
	create(w, w.client.CoreV1().Secrets(w.name), &corev1.Secret{ObjectMeta: named("first"), StringData: files{"key": "the first driver's"}})
	w.class(first.name, files{"csi.storage.k8s.io/secret-name": "first", "csi.storage.k8s.io/secret-namespace": w.name})
	w.engine(first.replaceSidecarFlags("--csi-address", second.socket, "--hostpath-root", root)...)
	w.activate("m", rego(`answer := {"backend": input.claim.annotations.backend}`))

	claims := []*pvc{w.claim(""), w.claim("", annotated("backend", second.name)), w.claim("", annotated("backend", "hostpath"))}
	equal(w, "the class's backend's secrets", files{"key": "the first driver's"}, w.request(first, claims[0]).Secrets)
	equal(w, "another backend's secrets", nil, w.request(second, claims[1]).Secrets)
	equal(w, "provisioned-by", "trimtab.dev/"+second.name, w.bound(claims[1]).Annotations["pv.kubernetes.io/provisioned-by"])
	dir := w.bound(claims[2]).Spec.HostPath.Path
	equal(w, "the directory", filepath.Join(root, volumeName(claims[2])), dir)
	w.must(os.WriteFile(filepath.Join(dir, "data"), nil, 0o644))
	unknown := w.claim("", annotated("backend", "hostpaht"))
	w.awaitEvent(w.name, unknown.Name, "ModuleFailed", "did you mean hostpath?")

	for _, claim := range append(claims, unknown) {
		w.deleteClaim(claim)
		awaitGone(w, w.volumes(), volumeName(claim))
	}
	w.awaitNoLeaks(first, 0)
	w.awaitNoLeaks(second, 0)
	left, err := os.ReadDir(root)
	w.must(err)
	equal(w, "directories left", 0, len(left))
}

func TestHostpathStaysInsideItsRoot(t *testing.T) {
	w := newWorld(t)
	root, outside := filepath.Join(w.dir, "volumes"), w.folder("outside", files{"precious": ""})
	w.class("trimtab.dev/hostpath", files{"path": outside, "name": "../outside"})
	w.engine("--hostpath-root", root)

	// As when a disk is mounted there after the start.
	w.must(errors.Join(os.Remove(root), os.Mkdir(root, 0o755)))

	// A pod can leave a link in its volume.
	claim := w.claim("a.b")
	pv := w.bound(claim)
	equal(w, "the directory", filepath.Join(root, pv.Name), pv.Spec.HostPath.Path)
	w.must(os.Symlink(outside, filepath.Join(pv.Spec.HostPath.Path, "link")))
	w.deleteClaim(claim)
	awaitGone(w, w.volumes(), pv.Name)

	create(w, w.volumes(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "outside", Annotations: files{"pv.kubernetes.io/provisioned-by": "trimtab.dev/hostpath"}},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: claim.Spec.AccessModes, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1")},
			ClaimRef: pv.Spec.ClaimRef, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: outside}},
		},
	})
	w.awaitEvent("default", "outside", "VolumeFailedDelete", "nothing is deleted")
	_, err := os.Stat(filepath.Join(outside, "precious"))
	w.must(err)
	w.must(w.volumes().Delete(w.ctx, "outside", metav1.DeleteOptions{}))

	raw := w.claim("", block)
	w.awaitEvent(w.name, raw.Name, "volumeMode must be Filesystem")
	w.deleteClaim(raw)
}

func TestEachNodesEngineServesItsOwnDisk(t *testing.T) {
	w := newWorld(t)
	w.class("trimtab.dev/hostpath", nil, late)
	nodes := []string{w.name + "-left", w.name + "-right"}
	for _, node := range nodes {
		create(w, w.client.CoreV1().Nodes(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node, Labels: files{corev1.LabelHostname: node + ".host"}},
		})
		w.engine("--node-name", node, "--hostpath-root", filepath.Join(w.dir, node))
	}
	for _, node := range nodes {
		claim := w.claim("", annotated(selectedNode, node))
		pv := w.bound(claim)
		equal(w, "the directory", filepath.Join(w.dir, node, pv.Name), pv.Spec.HostPath.Path)
		equal(w, "the affinity", node+".host", zoneOf(pv))
	}

	pinned := w.claim("",
		ofClass(w.class("trimtab.dev/hostpath", nil, w.another, withAllowedTopology(corev1.LabelHostname, nodes[1]+".host"))))
	equal(w, "the affinity under allowedTopologies", nodes[1]+".host", zoneOf(w.bound(pinned)))

	// Both engines go for a claim that names no node, and one directory is left.
	anywhere := ofClass(w.class("trimtab.dev/hostpath", nil, w.another))
	for range 10 {
		w.bound(w.claim("", anywhere))
	}
	w.until("there are as many directories as volumes", func() bool {
		dirs, err := filepath.Glob(filepath.Join(w.dir, "*", "pvc-*"))
		return err == nil && len(dirs) == 13 && len(w.intents()) == 0
	})
}

func TestLegacyAWSClassesFollowTheShippedRules(t *testing.T) {
	const zoneKey = "topology.ebs.csi.aws.com/zone"
	w := newWorld(t)
	d := w.driver(csidriver.Options{Name: "ebs.csi.aws.com", TopologyKey: zoneKey})
	for _, zone := range []string{"a", "b", "c"} {
		w.node(d, zoneKey, "us-east-1"+zone)
	}
	w.engine(d.replaceSidecarFlags()...)
	claim := func(size string, parameters files, edits ...claimEdit) *pvc {
		return w.claim("", append(edits, sized(size), ofClass(w.class("kubernetes.io/aws-ebs", parameters, w.another)))...)
	}

	plain := claim("1Gi", files{"fsType": "xfs", "zones": "us-east-1a, us-east-1b"})
	equal(w, "the zones with no module", "us-east-1aus-east-1b", zonesIn(w.request(d, plain).AccessibilityRequirements.Requisite))
	equal(w, "the in-tree form", &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: d.Volumes()[0].ID, FSType: "xfs"},
		w.bound(plain).Spec.AWSElasticBlockStore)
	w.deleteClaim(plain)
	w.until("the disk is deleted", func() bool { return len(d.Volumes()) == 0 })

	w.cli(0, "push", checkout+"/policies/aws-ebs")
	for _, c := range []struct{ size, perGB, want string }{{"4Gi", "10", "100"}, {"100Gi", "10", "1000"}, {"2000Gi", "50", "64000"}} {
		equal(w, c.size, files{"type": "io1", "iops": c.want}, w.request(d, claim(c.size, files{"TYPE": "io1", "iopsPerGB": c.perGB})).Parameters)
	}
	zoned := w.request(d, claim("1Gi", files{"zones": "us-east-1a, us-east-1b"}))
	equal(w, "the default type", files{"type": "gp2"}, zoned.Parameters)
	equal(w, "the zones", "us-east-1aus-east-1b", zonesIn(zoned.AccessibilityRequirements.Requisite))
	for key, parameters := range map[string]files{
		"iopsPerGB": {"iopsPerGB": "10"},
		"type":      {"type": "io9"},
		"zones":     {"zone": "a", "zones": "a,b"},
	} {
		denied := claim("1Gi", parameters)
		w.awaitEvent(w.name, denied.Name, "ProvisioningDenied", key)
		w.deleteClaim(denied)
	}

	w.cli(0, "push", checkout+"/policies/claim-tuning")
	w.kubectl("", "annotate", "namespace", w.name, "trimtab.dev/max-iops=5000")
	tuned := claim("1Gi", files{"type": "gp3"}, annotated("trimtab.dev/iops", "6000"),
		annotated("trimtab.dev/encrypted", "false"), annotated("tags.trimtab.dev/admin", "yes"))
	equal(w, "tuned parameters", files{"type": "gp3", "iops": "5000"}, w.request(d, tuned).Parameters)
}

func TestLegacyGCEClassesFollowTheShippedRules(t *testing.T) {
	const zoneKey, disks = "topology.gke.io/zone", "projects/UNSPECIFIED/zones/us-east1-b/disks/"
	w := newWorld(t)
	d := w.driver(csidriver.Options{Name: "pd.csi.storage.gke.io", TopologyKey: zoneKey})
	// The test driver's ids are not paths, as that driver's are.
	d.SetHooks(csidriver.Hooks{AfterCreate: func(_ context.Context, _ *csi.CreateVolumeRequest, r *csi.CreateVolumeResponse) error {
		r.Volume.VolumeId = disks + r.Volume.VolumeId
		return nil
	}})
	w.class("kubernetes.io/gce-pd", files{"Zone": "us-east1-b"})
	w.engine(d.replaceSidecarFlags()...)
	w.cli(0, "push", checkout+"/policies/gce-pd")
	claim := w.claim("")
	equal(w, "the parameters", files{"type": "pd-standard"}, w.request(d, claim).Parameters)
	pv := w.bound(claim)
	equal(w, "the disk", d.Volumes()[0].ID, pv.Spec.GCEPersistentDisk.PDName)
	w.deleteClaim(claim)
	awaitGone(w, w.volumes(), pv.Name)
	equal(w, "the disk deleted", disks+pv.Spec.GCEPersistentDisk.PDName, d.DeleteRequests()[0].VolumeId)
}
