package kube

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// randomPod has a few values for each field, so that many pods are alike.
func randomPod(random *rand.Rand, name string) *corev1.Pod {
	few := func() string { return fmt.Sprint(1 + random.IntN(2)) }
	cpu := func() corev1.ResourceList { return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(few())} }
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            name,
			Namespace:       few(),
			Labels:          map[string]string{"a": few()},
			Annotations:     map[string]string{"b": few()},
			OwnerReferences: []metav1.OwnerReference{{UID: "owner", Name: few()}},
		},
		Spec: corev1.PodSpec{
			NodeName:    name,
			Hostname:    few(),
			Tolerations: []corev1.Toleration{{Key: few()}},
			Containers:  []corev1.Container{{Name: "c", Image: name, Resources: corev1.ResourceRequirements{Requests: cpu()}}},
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: random.Int32()}},
			}},
		},
		Status: corev1.PodStatus{
			PodIPs:            []corev1.PodIP{{IP: name}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "c", ContainerID: name, Resources: &corev1.ResourceRequirements{Requests: cpu()}}},
		},
	}
}

func TestPodsOfOneWorkloadShareMemoryAndLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	interner := &podInterner{}
	shared := map[*corev1.Pod]bool{}
	for i := range 500 {
		whole := randomPod(random, fmt.Sprint(i))
		got, err := interner.intern(NewPod(whole.DeepCopy()))
		if diff := cmp.Diff(NewPod(whole), got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		shared[got.Common] = true
	}
	// The namespace, the toleration and the two sizes each have two values.
	if len(shared) != 16 {
		t.Errorf("16 workloads have %d common parts", len(shared))
	}
}

func TestACompactPodCostsWhatTheWholeOneDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 200 {
		whole := randomPod(random, fmt.Sprint(i))
		reason := []string{corev1.PodReasonInfeasible, corev1.PodReasonDeferred}[random.IntN(2)]
		whole.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}, {Type: corev1.PodResizePending, Reason: reason}}
		whole.Spec.InitContainers = randomPod(random, "").Spec.Containers
		whole.Spec.InitContainers[0].Name = "sidecar"
		whole.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		whole.Spec.Overhead = randomPod(random, "").Spec.Containers[0].Resources.Requests

		options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
		want := resourcehelper.PodRequests(whole, options)
		if got := resourcehelper.PodRequests(NewPod(whole).Common, options); !got.Cpu().Equal(*want.Cpu()) {
			t.Fatalf("pod %d requests %s; want %s", i, got.Cpu(), want.Cpu())
		}
	}
}

func TestATrimmedPodHasAllThatIsReadAndNoCommand(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for i := range 50 {
		whole := randomPod(random, fmt.Sprint(i))
		whole.Spec.Containers[0].Command = []string{"secret"}
		whole.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "secret"}}
		whole.Annotations[corev1.LastAppliedConfigAnnotation] = "secret"
		whole.Spec.Volumes = []corev1.Volume{
			{Name: "a", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "a"}}},
			{Name: "b", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "c", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "secret"}}},
		}
		for _, kind := range []corev1.PodConditionType{corev1.PodReady, corev1.PodScheduled} {
			condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(int64(i), 0)}
			whole.Status.Conditions = append(whole.Status.Conditions, condition)
		}

		trimmed := TrimPod(whole.DeepCopy())
		if diff := cmp.Diff(NewPod(whole), NewPod(trimmed)); diff != "" || strings.Contains(trimmed.String(), "secret") {
			t.Fatal(diff, trimmed)
		}
	}
}
