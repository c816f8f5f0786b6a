package quota

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kindName is a resource as quota keys write it: pods, deployments.apps.
type kindName string

const (
	pods         kindName = "pods"
	services     kindName = "services"
	claims       kindName = "persistentvolumeclaims"
	deviceClaims kindName = "resourceclaims.resource.k8s.io"
	secrets      kindName = "secrets"
)

const (
	countPrefix    = "count/"
	requestsPrefix = "requests."
	limitsPrefix   = "limits."
	classInfix     = ".storageclass.storage.k8s.io/"
)

func (k kindName) countKey() corev1.ResourceName { return corev1.ResourceName(countPrefix + k) }

func (k kindName) groupResource() schema.GroupResource { return schema.ParseGroupResource(string(k)) }

// hasPlainKey reports whether the kind's name is also a quota key without count/. Those keys are older than that prefix.
func (k kindName) hasPlainKey() bool {
	switch k {
	case pods, services, claims, secrets, "configmaps", "replicationcontrollers", "resourcequotas":
		return true
	}
	return false
}

func isCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

func isExtended(name string) bool {
	isNative := strings.Contains(name, corev1.ResourceDefaultNamespacePrefix)
	return strings.Contains(name, "/") && (!isNative || strings.HasPrefix(name, "deviceclass.resource."))
}

// withoutPrefix returns a key without "requests." or "limits.".
func withoutPrefix(key corev1.ResourceName) corev1.ResourceName {
	if rest, ok := strings.CutPrefix(string(key), requestsPrefix); ok {
		return corev1.ResourceName(rest)
	}
	return corev1.ResourceName(strings.TrimPrefix(string(key), limitsPrefix))
}

// kindOf returns the kind that Kubernetes charges to a key. It is empty for a
// key that only a module can charge.
func kindOf(key corev1.ResourceName) kindName {
	text := string(key)
	requested, isRequest := strings.CutPrefix(text, requestsPrefix)
	if counted, ok := strings.CutPrefix(text, countPrefix); ok {
		return kindName(counted)
	}
	switch {
	case kindName(key).hasPlainKey():
		return kindName(key)
	case key == corev1.ResourceServicesLoadBalancers, key == corev1.ResourceServicesNodePorts:
		return services
	case key == corev1.ResourceRequestsStorage,
		strings.HasSuffix(text, classInfix+string(claims)),
		strings.HasSuffix(text, classInfix+string(corev1.ResourceRequestsStorage)):
		return claims
	case strings.HasSuffix(text, corev1.ResourceClaimsPerClass):
		return deviceClaims
	case isCompute(withoutPrefix(key)), strings.HasPrefix(requested, corev1.ResourceHugePagesPrefix), isRequest && isExtended(requested):
		return pods
	}
	return ""
}

// kindsOf returns the kinds that a quota counts, sorted. A key that only modules charge
// adds pods, Services and claims: the three kinds that cost more than their count.
func kindsOf(hard corev1.ResourceList) []kindName {
	var kinds []kindName
	for key := range hard {
		if k := kindOf(key); k != "" {
			kinds = append(kinds, k)
		} else {
			kinds = append(kinds, pods, services, claims)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// mustBeWhole reports whether the API server refuses a fraction under a key of
// a ResourceQuota.
func mustBeWhole(key corev1.ResourceName) bool {
	text := string(key)
	isHugePages := strings.HasPrefix(text, corev1.ResourceHugePagesPrefix)
	return !isCompute(withoutPrefix(key)) && !strings.HasPrefix(text, requestsPrefix) && !isHugePages
}
