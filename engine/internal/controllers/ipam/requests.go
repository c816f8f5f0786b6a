package ipam

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controllers/ipam/pool"
	"github.com/trimtab/trimtab/sdk"
)

const healthCheck = -1

// allocationRequest is an address or a node port that a Service is to get.
type allocationRequest struct {
	family pool.Family
	// index is in spec.clusterIPs or spec.ports, or healthCheck.
	index     int
	port      sdk.ServicePort
	requested *slot
	// held is what a Service has already, in a review.
	held *slot
}

// The webhook is sent only Services that have an address, and of their updates
// only those that may allocate. A replace leaves out what was allocated before.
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

// isExempt reports whether the webhook is never sent a Service, so that no module has a say in it.
func isExempt(s *corev1.Service, engineNamespace string) bool {
	isAPIServer := s.Namespace == metav1.NamespaceDefault && s.Name == "kubernetes"
	return isAPIServer || s.Namespace == metav1.NamespaceSystem || s.Namespace == engineNamespace
}

func hasAddress(s *corev1.Service) bool {
	return s != nil && s.Spec.Type != corev1.ServiceTypeExternalName && s.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Contains(s.Spec.ClusterIPs, corev1.ClusterIPNone)
}

func hasNodePorts(s *corev1.Service) bool {
	return s != nil && (s.Spec.Type == corev1.ServiceTypeNodePort || s.Spec.Type == corev1.ServiceTypeLoadBalancer)
}

func hasHealthCheck(s *corev1.Service) bool {
	return s != nil && s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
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

// addressRequests foresees the families that the API server will give a Service,
// which it has not defaulted yet. old is nil for a create. A request that the
// API server will refuse needs nothing, so that its own message is the one seen.
func addressRequests(s, old *corev1.Service, cluster []pool.Family) (allocationRequests []allocationRequest) {
	if !hasAddress(s) || len(cluster) == 0 || (old != nil && old.Spec.ClusterIP == corev1.ClusterIPNone && s.Spec.ClusterIP == "") {
		return nil
	}
	kept, policy := 0, ptr.Deref(s.Spec.IPFamilyPolicy, "")
	if hasAddress(old) {
		kept, policy = len(old.Spec.ClusterIPs), cmp.Or(policy, ptr.Deref(old.Spec.IPFamilyPolicy, ""))
	}
	given := givenAddresses(s, old)
	for i := range max(len(given), len(s.Spec.IPFamilies), 1) {
		n := allocationRequest{family: cluster[0], index: i}
		if i < len(s.Spec.IPFamilies) {
			n.family = pool.Family(s.Spec.IPFamilies[i])
		}
		if i < len(given) {
			requested, ok := addressSlot(given[i])
			if !ok {
				return nil
			}
			n.family, n.requested = requested.family, &requested
		}
		if !slices.Contains(cluster, n.family) || i > 1 {
			return nil
		}
		allocationRequests = append(allocationRequests, n)
	}
	// A Service that preferred two families and has one is not upgraded by the way.
	settled := kept > 0 && policy == corev1.IPFamilyPolicyPreferDualStack && ptr.Equal(old.Spec.IPFamilyPolicy, &policy)
	if policy == "" || policy == corev1.IPFamilyPolicySingleStack {
		allocationRequests = allocationRequests[:1]
	} else if len(allocationRequests) == 1 && len(cluster) == 2 && !settled {
		allocationRequests = append(allocationRequests, allocationRequest{family: cluster[1-slices.Index(cluster, allocationRequests[0].family)], index: 1})
	}
	return allocationRequests[min(kept, len(allocationRequests)):]
}

// portRequests leaves out the node ports that the API server will carry over from old.
func portRequests(s, old *corev1.Service) (allocationRequests []allocationRequest) {
	if !hasNodePorts(s) || !hasAddress(s) {
		return nil
	}
	var had []corev1.ServicePort
	if hasNodePorts(old) {
		had = old.Spec.Ports
	}
	add := func(index int, port sdk.ServicePort, requested int32) {
		n := allocationRequest{family: pool.Ports, index: index, port: port}
		if requested != 0 {
			n.requested = new(portSlot(requested))
		}
		allocationRequests = append(allocationRequests, n)
	}
	allocates := func(s *corev1.Service) bool {
		return s.Spec.Type == corev1.ServiceTypeNodePort || ptr.Deref(s.Spec.AllocateLoadBalancerNodePorts, true)
	}
	for i, p := range s.Spec.Ports {
		kept := slices.ContainsFunc(had, func(o corev1.ServicePort) bool {
			if p.NodePort != 0 {
				return o.NodePort == p.NodePort
			}
			return allocates(old) && o.Name == p.Name && o.NodePort != 0 && !slices.Contains(nodePortsOf(s), o.NodePort)
		})
		if !kept && (allocates(s) || p.NodePort != 0) {
			add(i, sdk.ServicePort{Name: p.Name, Port: int64(p.Port), Protocol: string(cmp.Or(p.Protocol, corev1.ProtocolTCP))}, p.NodePort)
		}
	}
	if hasHealthCheck(s) && !hasHealthCheck(old) {
		add(healthCheck, sdk.ServicePort{Name: "healthCheckNodePort", Protocol: string(corev1.ProtocolTCP)}, s.Spec.HealthCheckNodePort)
	}
	return allocationRequests
}
