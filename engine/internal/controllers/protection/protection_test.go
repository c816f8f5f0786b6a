package protection

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestAFinalizerIsDueToComeOnALiveObjectAndToGoFromADeletedOne(t *testing.T) {
	deleted := new(metav1.Now())
	for _, c := range []struct {
		obj  metav1.ObjectMeta
		want bool
	}{
		{metav1.ObjectMeta{}, true},
		{metav1.ObjectMeta{Finalizers: []string{claimFinalizer}}, false},
		{metav1.ObjectMeta{Finalizers: []string{claimFinalizer}, DeletionTimestamp: deleted}, true},
		{metav1.ObjectMeta{Finalizers: []string{"example.com/other"}, DeletionTimestamp: deleted}, false},
	} {
		if got := isDue(&c.obj, claimFinalizer); got != c.want {
			t.Errorf("%+v: got %t", c.obj, got)
		}
	}
}

func TestWhichPodsUseAClaim(t *testing.T) {
	named := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "p-v"}}
	scratch := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{}}}
	shutDown := func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64)
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "p-v", OwnerReferences: []metav1.OwnerReference{{UID: "p", Controller: new(true)}}},
	}
	for _, c := range []struct {
		name   string
		volume corev1.VolumeSource
		edit   func(*corev1.Pod)
		want   bool
	}{
		{"it names the claim", named, func(*corev1.Pod) {}, true},
		{"it has no node", named, func(pod *corev1.Pod) { pod.Spec.NodeName = "" }, false},
		{"it names the claim, and has shut down", named, shutDown, true},
		{"the claim is its ephemeral volume", scratch, func(*corev1.Pod) {}, true},
		{"the claim is its ephemeral volume, and it has shut down", scratch, shutDown, false},
		{"the claim is an earlier pod's ephemeral volume", scratch, func(pod *corev1.Pod) { pod.UID = "later" }, false},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p"},
			Spec:       corev1.PodSpec{NodeName: "n", Volumes: []corev1.Volume{{Name: "v", VolumeSource: c.volume}}},
		}
		c.edit(pod)
		if got := uses(kube.NewPod(pod), claim); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
