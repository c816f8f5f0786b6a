package kube

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTwinsShareAndLoseNothing(t *testing.T) {
	random, shared := rand.New(rand.NewPCG(1, 1)), &podInterner{}
	few := func() string { return fmt.Sprint(random.IntN(2)) }
	containers := map[*corev1.Container]bool{}
	for i := range 500 {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:        fmt.Sprint(i),
				Namespace:   few(),
				Labels:      map[string]string{"a": few()},
				Annotations: map[string]string{"b": few()},
			},
			Spec: corev1.PodSpec{
				NodeName: fmt.Sprint(i), Hostname: few(), Tolerations: []corev1.Toleration{{Key: few()}},
				Containers: []corev1.Container{
					{Image: fmt.Sprint(i), Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse(few())}}},
				},
				Volumes: []corev1.Volume{{Name: few(), VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
			},
			Status: corev1.PodStatus{PodIP: fmt.Sprint(i), ContainerStatuses: []corev1.ContainerStatus{{Name: few()}}},
		}
		want, _ := Trim(pod.DeepCopy())
		got, err := shared.trim(pod)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		containers[&pod.Spec.Containers[0]] = true
	}
	if len(containers) != 16 {
		t.Errorf("16 shapes have %d lists of containers", len(containers))
	}
}
