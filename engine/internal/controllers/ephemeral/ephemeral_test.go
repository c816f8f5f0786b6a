package ephemeral

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestAClaimIsMadeFromEachEphemeralVolumesTemplate(t *testing.T) {
	template := &corev1.PersistentVolumeClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"c": "d"}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")},
	}
	whole := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", UID: "uid"}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{
		{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}},
		{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}},
	}}}
	pod := kube.NewPod(whole)
	if got := claimsOf(pod); !slices.Equal(got, []string{"ns/p-scratch"}) {
		t.Errorf("its claims are %q", got)
	}

	claim := claimFor(pod, pod.Claims[0])
	if claim.Name != "p-scratch" || claim.Labels["a"] != "b" || claim.Annotations["c"] != "d" || *claim.Spec.StorageClassName != "fast" {
		t.Errorf("got %+v", claim)
	}
	if !metav1.IsControlledBy(claim, pod) || !*claim.OwnerReferences[0].BlockOwnerDeletion {
		t.Errorf("its owners are %+v", claim.OwnerReferences)
	}
}
