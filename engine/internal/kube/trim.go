package kube

import (
	"maps"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim drops what no controller reads. Cached objects are therefore partial, so
// patch them and never update from one. It changes nothing that an object may share.
func Trim(obj any) (any, error) {
	if meta, ok := obj.(metav1.Object); ok {
		meta.SetManagedFields(nil)
		if _, has := meta.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; has {
			annotations := maps.Clone(meta.GetAnnotations())
			delete(annotations, corev1.LastAppliedConfigAnnotation)
			meta.SetAnnotations(annotations)
		}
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

// kept returns what edit leaves of each item that it keeps, with no spare room.
func kept[T any](items []T, edit func(T) (T, bool)) []T {
	var room [4]T
	all := room[:0]
	for _, item := range items {
		if item, keep := edit(item); keep {
			all = append(all, item)
		}
	}
	return append([]T(nil), all...)
}

func trimPod(pod *corev1.Pod) {
	spec, status := &pod.Spec, &pod.Status
	pod.GenerateName, spec.EphemeralContainers, spec.SecurityContext, spec.TopologySpreadConstraints = "", nil, nil, nil
	status.EphemeralContainerStatuses, status.HostIP, status.HostIPs, status.StartTime = nil, "", nil, nil
	spec.Volumes = kept(spec.Volumes, func(v corev1.Volume) (corev1.Volume, bool) {
		return v, v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.EmptyDir != nil || v.HostPath != nil
	})
	container := func(c corev1.Container) (corev1.Container, bool) {
		return corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: c.Ports}, true
	}
	spec.InitContainers, spec.Containers = kept(spec.InitContainers, container), kept(spec.Containers, container)
	size := func(s corev1.ContainerStatus) (corev1.ContainerStatus, bool) {
		return corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}, true
	}
	status.InitContainerStatuses, status.ContainerStatuses = kept(status.InitContainerStatuses, size), kept(status.ContainerStatuses, size)
	status.Conditions = kept(status.Conditions, func(c corev1.PodCondition) (corev1.PodCondition, bool) {
		return c, !slices.Contains([]corev1.PodConditionType{corev1.PodInitialized, corev1.ContainersReady, corev1.PodReadyToStartContainers}, c.Type)
	})
}

// maxShapes bounds what podInterner remembers. A cluster with more workloads shares a little less.
const maxShapes = 2048

// podInterner is the shared caches' transform. The pods of one workload differ in little
// but their names, nodes and addresses, so they share the rest.
type podInterner struct {
	mu     sync.Mutex
	shapes map[string]*corev1.Pod
}

func (t *podInterner) trim(obj any) (any, error) {
	obj, err := Trim(obj)
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, err
	}
	shape := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, OwnerReferences: pod.OwnerReferences},
		Spec:       pod.Spec,
		Status:     corev1.PodStatus{InitContainerStatuses: pod.Status.InitContainerStatuses, ContainerStatuses: pod.Status.ContainerStatuses},
	}
	shape.Spec.NodeName, shape.Spec.Hostname, shape.Spec.Volumes = "", "", nil
	key, err := shape.Marshal()
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.shapes[string(key)]
	if first == nil {
		if len(t.shapes)%maxShapes == 0 {
			t.shapes = map[string]*corev1.Pod{}
		}
		shape.Labels, shape.Annotations = pod.Labels, pod.Annotations
		t.shapes[string(key)] = new(shape)
		return pod, nil
	}
	own := pod.Spec
	pod.Namespace, pod.OwnerReferences, pod.Spec = first.Namespace, first.OwnerReferences, first.Spec
	pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Volumes = own.NodeName, own.Hostname, own.Volumes
	pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = first.Status.InitContainerStatuses, first.Status.ContainerStatuses
	if maps.Equal(pod.Labels, first.Labels) {
		pod.Labels = first.Labels
	}
	if maps.Equal(pod.Annotations, first.Annotations) {
		pod.Annotations = first.Annotations
	}
	return pod, nil
}
