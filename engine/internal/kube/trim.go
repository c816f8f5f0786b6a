package kube

import (
	"maps"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim drops the fields that no controller reads. Cached objects are therefore partial, so
// patch them and never update from one. Trim does not modify maps or slices, which other objects may share.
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
			Conditions:  obj.Status.Conditions,
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: obj.Status.NodeInfo.KubeletVersion},
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: obj.Status.Allocatable[corev1.ResourceCPU]},
		}
	case *batchv1.Job:
		obj.Spec = batchv1.JobSpec{}
	case *corev1.Pod:
		trimPod(obj)
	}
	return obj, nil
}

// kept returns the items that edit keeps, as edit changed them. It copies them to a new slice, to avoid spare capacity.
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
	pod.GenerateName = ""
	spec.EphemeralContainers = nil
	spec.SecurityContext = nil
	spec.TopologySpreadConstraints = nil
	status.EphemeralContainerStatuses = nil
	status.HostIP = ""
	status.HostIPs = nil
	status.StartTime = nil

	spec.Volumes = kept(spec.Volumes, func(v corev1.Volume) (corev1.Volume, bool) {
		usesClaim := v.PersistentVolumeClaim != nil || v.Ephemeral != nil
		isLocal := v.EmptyDir != nil || v.HostPath != nil
		return v, usesClaim || isLocal
	})

	container := func(c corev1.Container) (corev1.Container, bool) {
		return corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, Ports: c.Ports}, true
	}
	spec.InitContainers = kept(spec.InitContainers, container)
	spec.Containers = kept(spec.Containers, container)

	size := func(s corev1.ContainerStatus) (corev1.ContainerStatus, bool) {
		return corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}, true
	}
	status.InitContainerStatuses = kept(status.InitContainerStatuses, size)
	status.ContainerStatuses = kept(status.ContainerStatuses, size)

	status.Conditions = kept(status.Conditions, func(c corev1.PodCondition) (corev1.PodCondition, bool) {
		unused := []corev1.PodConditionType{corev1.PodInitialized, corev1.ContainersReady, corev1.PodReadyToStartContainers}
		return c, !slices.Contains(unused, c.Type)
	})
}

// maxShapes bounds how many distinct pods podInterner remembers. In a cluster with more workloads, pods share a little less memory.
const maxShapes = 2048

// podInterner is the shared caches' transform. The pods of one workload differ in little
// but their names, nodes and addresses, so it makes them share the memory of the other fields.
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
	shape.Spec.NodeName = ""
	shape.Spec.Hostname = ""
	shape.Spec.Volumes = nil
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
	pod.Namespace = first.Namespace
	pod.OwnerReferences = first.OwnerReferences
	pod.Spec = first.Spec
	pod.Spec.NodeName = own.NodeName
	pod.Spec.Hostname = own.Hostname
	pod.Spec.Volumes = own.Volumes
	pod.Status.InitContainerStatuses = first.Status.InitContainerStatuses
	pod.Status.ContainerStatuses = first.Status.ContainerStatuses
	if maps.Equal(pod.Labels, first.Labels) {
		pod.Labels = first.Labels
	}
	if maps.Equal(pod.Annotations, first.Annotations) {
		pod.Annotations = first.Annotations
	}
	return pod, nil
}
