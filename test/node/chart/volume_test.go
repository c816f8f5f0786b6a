//go:build node

package chart

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/test/node"
)

// testVolume has one pod write more than its claim asked for, and another read it back.
func testVolume(w world) {
	const namespace, sizedBytes = "database", 16 * mebibyte
	r := release{name: "volume", version: currentVersion(w.built)}
	d := w.startDriver("sized")
	stopNode, err := d.ServeNode(node.Name)
	w.must(err)
	w.t.Cleanup(stopNode)
	w.apply(corev1.NamespaceDefault, `
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: %s}
spec: {attachRequired: false}`, d.name)

	w.createNamespace(r.name, nil)
	// The CRD belongs to the upgrade, which runs at the same time.
	w.helm("install", r, "replicas: 1\ncontrollers: [storage]"+d.chartValues(), "--skip-crds")
	w.awaitRollout(r.name, r.name)
	w.push(r, "size", sizeModule(sizedBytes))

	w.createNamespace(namespace, nil)
	w.createClass(d, "trimtab.dev/"+d.name)
	w.createClaim(d, namespace, "data")
	w.awaitBound(d, namespace, "data", sizedBytes)

	// The second write must find the file system full, which shows that the size is real.
	token := rand.Text()
	w.runPod(mounting("data", shellPod(namespace, "writer", fmt.Sprintf(`
		yes %s | head -c %d >/data/file
		if head -c %d /dev/zero >/data/too-much; then exit 1; fi
		rm /data/too-much`, token, sizedBytes/2, sizedBytes))))

	output := w.runPod(mounting("data", shellPod(namespace, "reader", "head -n 1 /data/file; wc -c </data/file")))
	if want := token + "\n" + strconv.Itoa(sizedBytes/2); strings.TrimSpace(output) != want {
		w.t.Errorf("the reader found the first line and size %q, want %q", output, want)
	}
	w.deleteClaim(d, namespace, "data")
}

// mounting gives the pod a claim's volume at /data.
func mounting(claim string, pod *corev1.Pod) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	return pod
}
