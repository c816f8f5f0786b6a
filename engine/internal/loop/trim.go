package loop

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim is the caches' transform: it drops what no controller reads. Cached
// objects are therefore partial, so patch them and never update from one.
func Trim(obj any) (any, error) {
	if meta, ok := obj.(metav1.Object); ok {
		meta.SetManagedFields(nil)
		delete(meta.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	switch obj := obj.(type) {
	case *corev1.Node:
		obj.Status = corev1.NodeStatus{
			Conditions: obj.Status.Conditions, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: obj.Status.NodeInfo.KubeletVersion},
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: obj.Status.Allocatable[corev1.ResourceCPU]},
		}
	case *batchv1.Job:
		obj.Spec = batchv1.JobSpec{}
	case *corev1.Pod:
		trimPod(obj)
	}
	return obj, nil
}

func trimPod(pod *corev1.Pod) {
	pod.Spec.EphemeralContainers, pod.Spec.SecurityContext, pod.Spec.TopologySpreadConstraints = nil, nil, nil
	pod.Status.EphemeralContainerStatuses = nil
	pod.Spec.Volumes = slices.Clone(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim == nil && v.Ephemeral == nil && v.EmptyDir == nil && v.HostPath == nil
	}))
	if len(pod.Spec.Volumes) == 0 {
		pod.Spec.Volumes = nil
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: c.Ports}
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, s := range statuses {
			statuses[i] = corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
		}
	}
}
