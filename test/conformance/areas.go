package main

import (
	"slices"
	"strings"
)

// area is one of the engine's controllers, with Kubernetes' tests of the job that it takes over.
type area struct {
	controller string   // its name in --replace
	stock      []string // what to turn off in kube-controller-manager
	prefixes   []string // how the names of its tests start
}

func areas() []area {
	const external = "External Storage [Driver: trimtab-hostpath] "
	return []area{
		{"garbage", []string{"garbage-collector-controller"}, []string{
			"[sig-api-machinery] Garbage collector ",
			"[sig-apps] StatefulSet Non-retain StatefulSetPersistentVolumeClaimPolicy ",
		}},
		{"namespace", []string{"namespace-controller"}, []string{
			"[sig-api-machinery] Namespaces ",
			"[sig-api-machinery] OrderedNamespaceDeletion ",
		}},
		{"quota", []string{"resourcequota-controller"}, []string{
			"[sig-api-machinery] ResourceQuota ",
			"[sig-apps] ReplicaSet should surface a failure condition ",
			"[sig-apps] ReplicationController should surface a failure condition ",
			"[sig-node] [DRA] control plane supports count/",
			"[sig-node] Pod InPlace Resize Container [FeatureGate:InPlacePodVerticalScaling] [Beta] pod-resize-resource-quota-test",
		}},
		{"cronjob", []string{"cronjob-controller"}, []string{
			"[sig-apps] CronJob ",
		}},
		{"endpoints", []string{"endpointslice-controller", "endpoints-controller"}, []string{
			"[sig-network] Connectivity Pod Lifecycle ",
			"[sig-network] EndpointSlice ",
			"[sig-network] EndpointSliceMirroring ",
			"[sig-network] Service endpoints latency ",
			"[sig-network] Services ",
			"[sig-network] Topology Hints ",
			"[sig-network] Traffic Distribution ",
		}},
		{"service-ip", []string{"service-cidr-controller"}, []string{
			"[sig-network] Service CIDRs ",
			"[sig-network] ServiceCIDR and IPAddress API ",
		}},
		// Kubernetes has no end-to-end test of nodes' ranges. checkNodeRange checks that the node got one.
		{"node-ipam", []string{"node-ipam-controller"}, nil},
		{"eviction", []string{"node-lifecycle-controller", "taint-eviction-controller"}, []string{
			"[sig-node] NoExecuteTaintManager ",
			"[sig-node] Node Lifecycle ",
		}},
		{"protection", []string{"persistentvolumeclaim-protection-controller", "persistentvolume-protection-controller"}, []string{
			"[sig-storage] PV Protection ",
			"[sig-storage] PVC Protection ",
		}},
		{"ephemeral", []string{"ephemeral-volume-controller"}, []string{
			external + "[Testpattern: Generic Ephemeral-volume (default fs) (immediate-binding)] ephemeral ",
			external + "[Testpattern: Generic Ephemeral-volume (default fs) (late-binding)] ephemeral ",
		}},
		// The stock provisioner is a sidecar, which this cluster does not have.
		{"storage", nil, []string{
			"[sig-storage] Dynamic Provisioning ",
			external + "[Testpattern: Dynamic PV (default fs)] provisioning ",
			external + "[Testpattern: Dynamic PV (default fs)] volumes ",
		}},
	}
}

func (a area) has(test string) bool {
	return slices.ContainsFunc(a.prefixes, func(prefix string) bool { return strings.HasPrefix(test, prefix) })
}

// stockControllers lists the controllers of kube-controller-manager that the engine replaces.
func stockControllers() (names []string) {
	for _, a := range areas() {
		names = append(names, a.stock...)
	}
	return names
}
