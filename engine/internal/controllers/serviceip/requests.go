package serviceip

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/sdk"
)

const healthCheck = -1

// allocationRequest is an address or a node port that a Service is to get.
type allocationRequest struct {
	family pool.Family
	// index is the position in spec.clusterIPs or spec.ports, or the constant healthCheck.
	index     int
	port      sdk.ServicePort
	requested *slot
	// held is the slot that the Service already has. It is set only in dry runs and for shadow modules.
	held *slot
}

// These CEL conditions limit what the webhook is sent: only Services that have an address, and only the
// updates that may allocate. An update that replaces the whole object may omit what was allocated before.
const (
	createCondition = `object.spec.?type.orValue('') != 'ExternalName' && object.spec.?clusterIP.orValue('') != 'None'`
	updateCondition = `object.spec.?type != oldObject.spec.?type ||
 object.spec.?externalTrafficPolicy != oldObject.spec.?externalTrafficPolicy ||
 object.spec.?allocateLoadBalancerNodePorts != oldObject.spec.?allocateLoadBalancerNodePorts ||
 (has(object.spec.ipFamilyPolicy) && object.spec.?ipFamilyPolicy != oldObject.spec.?ipFamilyPolicy) ||
 (has(object.spec.healthCheckNodePort) && object.spec.?healthCheckNodePort != oldObject.spec.?healthCheckNodePort) ||
 size(object.spec.?ipFamilies.orValue([])) > size(oldObject.spec.?ipFamilies.orValue([])) ||
 size(object.spec.?clusterIPs.orValue([])) > size(oldObject.spec.?clusterIPs.orValue([])) ||
 (object.spec.?type.orValue('') in ['NodePort', 'LoadBalancer'] && object.spec.?ports.orValue([]).exists(p,
  !oldObject.spec.?ports.orValue([]).exists(o, has(p.nodePort) ? o.?nodePort == p.?nodePort :
   o.?name == p.?name && (!has(o.nodePort) || !object.spec.ports.exists(q, q.?nodePort == o.?nodePort)))))`
)

// isExempt reports whether a Service is never sent to the webhook, so that no module decides about it.
func isExempt(s *corev1.Service, engineNamespace string) bool {
	isAPIServer := s.Namespace == metav1.NamespaceDefault && s.Name == "kubernetes"
	return isAPIServer || s.Namespace == metav1.NamespaceSystem || s.Namespace == engineNamespace
}

func hasAddress(s *corev1.Service) bool {
	if s == nil || s.Spec.Type == corev1.ServiceTypeExternalName {
		return false
	}
	return s.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Contains(s.Spec.ClusterIPs, corev1.ClusterIPNone)
}

func hasNodePorts(s *corev1.Service) bool {
	return s != nil && (s.Spec.Type == corev1.ServiceTypeNodePort || s.Spec.Type == corev1.ServiceTypeLoadBalancer)
}

func hasHealthCheck(s *corev1.Service) bool {
	if s == nil || s.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return false
	}
	return s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// givenAddresses are the addresses that a request states, or keeps from old.
func givenAddresses(s, old *corev1.Service) []string {
	given := s.Spec.ClusterIPs
	if len(given) == 0 && s.Spec.ClusterIP != "" {
		given = []string{s.Spec.ClusterIP}
	}
	if hasAddress(old) && len(given) < len(old.Spec.ClusterIPs) {
		given = old.Spec.ClusterIPs
	}
	return given
}

// addressRequests returns the addresses that a Service needs. It predicts the IP families, because the
// API server has not defaulted them yet. old is nil for a create. For a Service that the API server
// will refuse, it returns nothing, so that the user sees the API server's own message.
func addressRequests(s, old *corev1.Service, cluster []pool.Family) (requests []allocationRequest) {
	staysHeadless := old != nil && old.Spec.ClusterIP == corev1.ClusterIPNone && s.Spec.ClusterIP == ""
	if !hasAddress(s) || len(cluster) == 0 || staysHeadless {
		return nil
	}

	kept := 0
	policy := ptr.Deref(s.Spec.IPFamilyPolicy, "")
	if hasAddress(old) {
		kept = len(old.Spec.ClusterIPs)
		policy = cmp.Or(policy, ptr.Deref(old.Spec.IPFamilyPolicy, ""))
	}

	given := givenAddresses(s, old)
	for i := range max(len(given), len(s.Spec.IPFamilies), 1) {
		request := allocationRequest{family: cluster[0], index: i}
		if i < len(s.Spec.IPFamilies) {
			request.family = pool.Family(s.Spec.IPFamilies[i])
		}
		if i < len(given) {
			requested, ok := addressSlot(given[i])
			if !ok {
				return nil
			}
			request.family = requested.family
			request.requested = &requested
		}
		if !slices.Contains(cluster, request.family) || i > 1 {
			return nil
		}
		requests = append(requests, request)
	}

	// A Service that already preferred two families, and has one, does not get a second from an unrelated update.
	settled := kept > 0 && policy == corev1.IPFamilyPolicyPreferDualStack && ptr.Equal(old.Spec.IPFamilyPolicy, &policy)
	if policy == "" || policy == corev1.IPFamilyPolicySingleStack {
		requests = requests[:1]
	} else if len(requests) == 1 && len(cluster) == 2 && !settled {
		otherFamily := cluster[1-slices.Index(cluster, requests[0].family)]
		requests = append(requests, allocationRequest{family: otherFamily, index: 1})
	}
	return requests[min(kept, len(requests)):]
}

// portRequests returns the node ports that a Service needs. It omits those that the API server will carry over from old.
func portRequests(s, old *corev1.Service) (requests []allocationRequest) {
	if !hasNodePorts(s) || !hasAddress(s) {
		return nil
	}
	var had []corev1.ServicePort
	if hasNodePorts(old) {
		had = old.Spec.Ports
	}
	add := func(index int, port sdk.ServicePort, requested int32) {
		request := allocationRequest{family: pool.Ports, index: index, port: port}
		if requested != 0 {
			request.requested = new(portSlot(requested))
		}
		requests = append(requests, request)
	}
	allocates := func(s *corev1.Service) bool {
		return s.Spec.Type == corev1.ServiceTypeNodePort || ptr.Deref(s.Spec.AllocateLoadBalancerNodePorts, true)
	}
	for i, p := range s.Spec.Ports {
		kept := slices.ContainsFunc(had, func(o corev1.ServicePort) bool {
			if p.NodePort != 0 {
				return o.NodePort == p.NodePort
			}
			stillFree := o.NodePort != 0 && !slices.Contains(nodePortsOf(s), o.NodePort)
			return allocates(old) && o.Name == p.Name && stillFree
		})
		if !kept && (allocates(s) || p.NodePort != 0) {
			add(i, sdk.ServicePort{Name: p.Name, Port: int64(p.Port), Protocol: string(cmp.Or(p.Protocol, corev1.ProtocolTCP))}, p.NodePort)
		}
	}
	if hasHealthCheck(s) && !hasHealthCheck(old) {
		add(healthCheck, sdk.ServicePort{Name: "healthCheckNodePort", Protocol: string(corev1.ProtocolTCP)}, s.Spec.HealthCheckNodePort)
	}
	return requests
}
