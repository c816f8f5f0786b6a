package quota

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

// usageOf returns what Kubernetes charges for an object, under every key that applies to it.
// obj may be only metadata, except for the kinds that have keys of their own.
func (p pricing) usageOf(k kindName, obj metav1.Object, now time.Time) corev1.ResourceList {
	usage := corev1.ResourceList{k.countKey(): count(1)}
	if k.hasPlainKey() {
		usage[corev1.ResourceName(k)] = count(1)
	}
	switch obj := obj.(type) {
	case *kube.Pod:
		if end, ends := chargedUntil(obj); ends && now.After(end) {
			delete(usage, corev1.ResourcePods)
		} else {
			p.addPod(usage, obj.Common)
		}
	case *corev1.Service:
		addService(usage, obj)
	case *corev1.PersistentVolumeClaim:
		addClaim(usage, obj)
	case *resourcev1.ResourceClaim:
		addDevices(usage, obj)
	}
	return usage
}

// chargedUntil is when a pod stops costing anything but count/pods. One that is
// stuck terminating on a lost node must not hold its quota for ever.
func chargedUntil(pod *kube.Pod) (end time.Time, ends bool) {
	switch {
	case pod.IsFinished():
		return time.Time{}, true
	case pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil:
		return pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second), true
	}
	return time.Time{}, false
}

func (p pricing) addPod(usage corev1.ResourceList, pod *corev1.Pod) {
	options := resourcehelper.PodResourcesOptions{UseStatusResources: !p.resizeByContainer}
	if p.resizeByContainer {
		const areInit, regular = true, false
		pod = &corev1.Pod{Spec: corev1.PodSpec{
			Resources:      pod.Spec.Resources,
			Overhead:       pod.Spec.Overhead,
			InitContainers: withResizeMaximum(pod, pod.Spec.InitContainers, pod.Status.InitContainerStatuses, areInit),
			Containers:     withResizeMaximum(pod, pod.Spec.Containers, pod.Status.ContainerStatuses, regular),
		}}
	}
	addCompute(usage, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options))
}

// withResizeMaximum returns the containers, each running one with the larger of its current and its desired resources.
func withResizeMaximum(pod *corev1.Pod, containers []corev1.Container, statuses []corev1.ContainerStatus, areInit bool) []corev1.Container {
	containers = slices.Clone(containers)
	for _, s := range statuses {
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == s.Name })
		if i < 0 || s.Resources == nil {
			continue
		}
		isSidecar := ptr.Deref(containers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		if areInit && !isSidecar {
			continue
		}
		wanted := containers[i].Resources
		if resourcehelper.IsPodResizeInfeasible(pod) {
			wanted = corev1.ResourceRequirements{}
		}
		containers[i].Resources = corev1.ResourceRequirements{
			Requests: quotav1.Max(wanted.Requests, quotav1.Max(s.Resources.Requests, s.AllocatedResources)),
			Limits:   quotav1.Max(wanted.Limits, s.Resources.Limits),
		}
	}
	return containers
}

func addCompute(usage, requests, limits corev1.ResourceList) {
	for name, amount := range requests {
		switch {
		case isCompute(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
			usage[name], usage[requestsPrefix+name] = amount, amount
		case isExtended(string(name)):
			usage[requestsPrefix+name] = amount
		}
	}
	for name, amount := range limits {
		if isCompute(name) {
			usage[limitsPrefix+name] = amount
		}
	}
}

// unspecified says which containers lack a CPU or memory figure that hard
// limits, as "limits.cpu for: a,b". Without one they would run uncharged.
func unspecified(pod *corev1.Pod, hard corev1.ResourceList) string {
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		return ""
	}
	lacking := map[corev1.ResourceName][]string{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		stated := corev1.ResourceList{}
		addCompute(stated, c.Resources.Requests, c.Resources.Limits)
		for key := range hard {
			if _, ok := stated[key]; !ok && (withoutPrefix(key) == corev1.ResourceCPU || withoutPrefix(key) == corev1.ResourceMemory) {
				lacking[key] = append(lacking[key], c.Name)
			}
		}
	}
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(lacking)) {
		parts = append(parts, string(key)+" for: "+strings.Join(slices.Sorted(slices.Values(lacking[key])), ","))
	}
	return strings.Join(parts, "; ")
}

func addService(usage corev1.ResourceList, service *corev1.Service) {
	var balancers, nodePorts int64
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		balancers = 1
	}
	onlyExplicit := balancers == 1 && service.Spec.AllocateLoadBalancerNodePorts != nil && !*service.Spec.AllocateLoadBalancerNodePorts
	for _, port := range service.Spec.Ports {
		hasNodePorts := balancers == 1 || service.Spec.Type == corev1.ServiceTypeNodePort
		if hasNodePorts && (!onlyExplicit || port.NodePort != 0) {
			nodePorts++
		}
	}
	usage[corev1.ResourceServicesLoadBalancers] = count(balancers)
	usage[corev1.ResourceServicesNodePorts] = count(nodePorts)
}

func addClaim(usage corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	// A failed expansion may have taken more than the claim now asks for.
	size := quotav1.Max(claim.Spec.Resources.Requests, claim.Status.AllocatedResources)[corev1.ResourceStorage]
	size.RoundUp(0)
	usage[corev1.ResourceRequestsStorage] = size
	if class := corev1.ResourceName(volume.GetPersistentVolumeClaimClass(claim)); class != "" {
		usage[class+classInfix+corev1.ResourcePersistentVolumeClaims] = count(1)
		usage[class+classInfix+corev1.ResourceRequestsStorage] = size
	}
}

// addDevices charges the most that a request could be given.
func addDevices(usage corev1.ResourceList, claim *resourcev1.ResourceClaim) {
	for _, request := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, n int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				n = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], n)
		}
		if exact := request.Exactly; exact != nil {
			consider(exact.DeviceClassName, exact.AllocationMode, exact.Count)
		}
		for _, choice := range request.FirstAvailable {
			consider(choice.DeviceClassName, choice.AllocationMode, choice.Count)
		}
		for class, n := range most {
			key := corev1.ResourceName(class + corev1.ResourceClaimsPerClass)
			sum := usage[key]
			sum.Add(count(n))
			usage[key] = sum
		}
	}
}
