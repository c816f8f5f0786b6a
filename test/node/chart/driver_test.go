//go:build node

package chart

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
	"github.com/trimtab/trimtab/test/node"
)

const (
	mebibyte = 1 << 20
	// claimedBytes is what every claim asks for.
	claimedBytes = 1 * mebibyte
)

// driver is a CSI driver in the test's process. A container of its image relays a pod's socket to it.
type driver struct {
	*csidriver.Driver
	name  string
	image string
}

// startDriver starts the driver NAME.example.com, with the image example.com/NAME-csi-driver:v1.
func (w world) startDriver(name string) driver {
	w.t.Helper()
	d := driver{name: name + ".example.com", image: "example.com/" + name + "-csi-driver:v1"}
	var err error
	d.Driver, err = csidriver.Start(filepath.Join("/run", name+".sock"), csidriver.Options{Name: d.name})
	w.must(err)
	w.t.Cleanup(d.Stop)

	listener, err := net.Listen("tcp", node.Address+":0")
	w.must(err)
	w.t.Cleanup(d.Serve(listener))
	w.must(w.cluster.BuildImage(w.ctx, node.Image{
		Names:   []string{d.image},
		Program: filepath.Join(w.built, "relay"),
		Env:     []string{"RELAY_TO=" + listener.Addr().String()},
	}))
	return d
}

// chartValues puts the driver in the engine's pod, as docs/install.md describes. The caller adds storage to controllers.
func (d driver) chartValues() string {
	return fmt.Sprintf(`
settings: {csi-address: /csi/csi.sock}
extraContainers:
  - name: driver
    image: %s
    args: [--endpoint=unix:///csi/csi.sock]
    volumeMounts: [{name: socket, mountPath: /csi}]
extraVolumes: [{name: socket, emptyDir: {}}]
extraVolumeMounts: [{name: socket, mountPath: /csi}]
`, d.image)
}

// createClass makes a StorageClass with the driver's name.
func (w world) createClass(d driver, provisioner string) {
	w.t.Helper()
	w.apply(metav1.NamespaceDefault, `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %s}
provisioner: %s`, d.name, provisioner)
}

func (w world) createClaim(d driver, namespace, name string) {
	w.t.Helper()
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &d.name,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(claimedBytes, resource.BinarySI)},
			},
		},
	}
	_, err := w.cluster.Client.CoreV1().PersistentVolumeClaims(namespace).Create(w.ctx, claim, metav1.CreateOptions{})
	w.must(err)
}

// awaitBound waits for a claim's volume, and requires that both the claim and the driver show the given size.
func (w world) awaitBound(d driver, namespace, name string, wantBytes int64) {
	w.t.Helper()
	var claim *corev1.PersistentVolumeClaim
	w.await("the claim "+name+" is bound", func() (err error) {
		claim, err = w.cluster.Client.CoreV1().PersistentVolumeClaims(namespace).Get(w.ctx, name, metav1.GetOptions{})
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("it is %s", claim.Status.Phase)
		}
		return err
	})
	if got := claim.Status.Capacity.Storage().Value(); got != wantBytes {
		w.t.Errorf("the claim %s has %d bytes, want %d", name, got, wantBytes)
	}
	isWanted := func(v csidriver.Volume) bool { return v.Name == claim.Spec.VolumeName && v.CapacityBytes == wantBytes }
	if !slices.ContainsFunc(d.Volumes(), isWanted) {
		w.t.Errorf("the driver has %+v, want %s with %d bytes", d.Volumes(), claim.Spec.VolumeName, wantBytes)
	}
}

// deleteClaim returns once the claim's PersistentVolume has gone, and requires that the driver's volume has too.
func (w world) deleteClaim(d driver, namespace, name string) {
	w.t.Helper()
	core := w.cluster.Client.CoreV1()
	claim, err := core.PersistentVolumeClaims(namespace).Get(w.ctx, name, metav1.GetOptions{})
	w.must(err)
	w.must(core.PersistentVolumeClaims(namespace).Delete(w.ctx, name, metav1.DeleteOptions{}))
	w.await("the volume of "+name+" is deleted", func() error {
		return isGone(core.PersistentVolumes().Get(w.ctx, claim.Spec.VolumeName, metav1.GetOptions{}))
	})
	if slices.ContainsFunc(d.Volumes(), func(v csidriver.Volume) bool { return v.Name == claim.Spec.VolumeName }) {
		w.t.Errorf("the driver still has %s", claim.Spec.VolumeName)
	}
}
