//go:build node

package chart

import (
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/node"
)

const (
	sidecarExample = checkout + "/examples/sidecar-swap/"
	// These two are named in the example's driver.yaml.
	driverDeployment = "disk-csi-controller"
	sidecarImage     = "registry.k8s.io/sig-storage/csi-provisioner:v6.3.0"
)

// testSidecarSwap follows the example's README: from the real csi-provisioner to the engine, back, and to the engine again.
func testSidecarSwap(w world) {
	const namespace, sizedBytes = "sidecar-tenant", 4 * mebibyte
	r := release{name: "trimtab", version: currentVersion(w.built)}
	d := w.startDriver("disk")
	w.createNamespace(namespace, nil)
	w.createClass(d, d.name)

	w.installDriver()
	w.createClaim(d, namespace, "by-sidecar")
	w.awaitBound(d, namespace, "by-sidecar", claimedBytes)

	w.kubectl("apply", "--filename", sidecarExample+"rbac.yaml")
	w.patchDriver(w.swapPatch(r))
	// The example says that its own roles are all that the engine needs.
	w.kubectl("delete", "--filename", "testdata/sidecar-rbac.yaml")
	w.awaitRollout(metav1.NamespaceSystem, driverDeployment)
	w.createClaim(d, namespace, "without-module")
	w.awaitBound(d, namespace, "without-module", claimedBytes)
	w.push(r, "size", sizeModule(sizedBytes))
	w.createClaim(d, namespace, "by-engine")
	w.awaitBound(d, namespace, "by-engine", sizedBytes)
	w.deleteClaim(d, namespace, "by-sidecar")

	w.await("no intent is left", func() error { return w.checkNoIntents(r) })
	w.kubectl("apply", "--filename", "testdata/sidecar-rbac.yaml")
	w.kubectl("--namespace", metav1.NamespaceSystem, "rollout", "undo", "deployment", driverDeployment)
	w.awaitRollout(metav1.NamespaceSystem, driverDeployment)
	w.deleteClaim(d, namespace, "by-engine")
	w.createClaim(d, namespace, "after-undo")
	w.awaitBound(d, namespace, "after-undo", claimedBytes)

	// For a pod with runAsUser, the README says to delete these lines. The engine then runs as the driver's user.
	const asRoot = "          securityContext:\n            runAsUser: 0\n            runAsNonRoot: false\n"
	w.patchDriver(w.replace(w.swapPatch(r), asRoot, ""))
	w.awaitRollout(metav1.NamespaceSystem, driverDeployment)
	w.createClaim(d, namespace, "without-root")
	w.awaitBound(d, namespace, "without-root", sizedBytes)
}

// installDriver starts the example's driver with the real csi-provisioner, in pods that may not run as root.
func (w world) installDriver() {
	w.t.Helper()
	w.reportOnFailure(metav1.NamespaceSystem)
	sidecar, err := controlplane.Binary(w.ctx, "csi-provisioner", nil)
	w.must(err)
	w.must(w.cluster.BuildImage(w.ctx, node.Image{Names: []string{sidecarImage}, Program: sidecar}))

	manifest, err := os.ReadFile(filepath.Join(sidecarExample, "driver.yaml"))
	w.must(err)
	const account = "      serviceAccountName: " + driverDeployment + "\n"
	const nonRoot = "      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}\n"
	w.kubectl("apply", "--filename", "testdata/sidecar-rbac.yaml")
	w.apply(metav1.NamespaceSystem, "%s", w.replace(string(manifest), account, account+nonRoot))
	w.awaitRollout(metav1.NamespaceSystem, driverDeployment)
}

func (w world) patchDriver(patch string) {
	w.t.Helper()
	w.kubectl("--namespace", metav1.NamespaceSystem, "patch", "deployment", driverDeployment, "--patch", patch)
}

// swapPatch returns the example's patch with the image's name filled in.
func (w world) swapPatch(r release) string {
	w.t.Helper()
	patch, err := os.ReadFile(filepath.Join(sidecarExample, "swap.yaml"))
	w.must(err)
	return w.replace(string(patch), "example.com/trimtab:latest", r.version.image())
}

// replace edits one place in an example's text.
func (w world) replace(text, from, to string) string {
	w.t.Helper()
	if strings.Count(text, from) != 1 {
		w.t.Fatalf("the example should have %q once", from)
	}
	return strings.Replace(text, from, to, 1)
}
