package endpoints

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/endpointslice"
	"k8s.io/endpointslice/topologycache"
	"k8s.io/endpointslice/trafficdist"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// group is a set of endpoints that may share a slice. A group with no endpoints becomes a placeholder slice.
type group struct {
	family    discoveryv1.AddressType
	ports     []discoveryv1.EndpointPort
	endpoints []discoveryv1.Endpoint
}

// selection is what a Service's slices should hold.
type selection struct {
	groups []*group
	// auto is true if the Service asks for hints with the topology-mode annotation.
	auto bool
	// whyNoHints says why such a Service gets no hints. It is empty if it gets them.
	whyNoHints string
}

func groupKey(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort) string {
	parts := make([]string, len(ports))
	for i, p := range ports {
		parts[i] = fmt.Sprint(ptr.Deref(p.Name, ""), " ", ptr.Deref(p.Protocol, ""), " ", ptr.Deref(p.Port, 0), " ", ptr.Deref(p.AppProtocol, ""))
	}
	slices.Sort(parts)
	return string(family) + ":" + strings.Join(parts, ",")
}

// choose applies a checked answer to the built-in rule. It has no side effects. For each IP family:
//  1. Group the pods that are not excluded by their ports.
//  2. Set the hints from spec.trafficDistribution, and then from the modules.
//  3. Under topology-mode Auto, spread the other ready endpoints over the zones.
func choose(seen *observed, answer *sdk.EndpointsSelectAnswer, existing []*discoveryv1.EndpointSlice) selection {
	service := seen.service
	members := without(seen.members, answer.Exclude)
	mode, set := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if !set {
		mode = service.Annotations[corev1.AnnotationTopologyMode]
	}
	want := selection{auto: mode == "Auto" || mode == "auto"}
	for i, ipFamily := range familiesOf(service) {
		family := discoveryv1.AddressType(ipFamily)
		groups := groupByPorts(service, members, i, family)
		var all []*discoveryv1.Endpoint
		for _, g := range groups {
			if !want.auto {
				trafficdist.ReconcileHints(service.Spec.TrafficDistribution, []*discoveryv1.EndpointSlice{{Endpoints: g.endpoints}}, nil, nil)
			}
			for j := range g.endpoints {
				e := &g.endpoints[j]
				if hint, given := answer.Hints[e.TargetRef.Name]; given {
					e.Hints = hintsOf(hint)
				}
				if want.auto && *e.Conditions.Ready {
					all = append(all, e)
				}
			}
		}
		if want.auto {
			why := spread(all, answer.Hints, hintedIn(existing, family), seen.zoneCapacity)
			if why != "" {
				want.whyNoHints = cmp.Or(want.whyNoHints, topologycache.FormatWithAddressType(why, family))
			}
		}
		if groups == nil {
			groups = []*group{{family: family}}
		}
		want.groups = append(want.groups, groups...)
	}
	return want
}

func groupByPorts(service *corev1.Service, members []member, index int, family discoveryv1.AddressType) (groups []*group) {
	byNumbers := map[string]*group{}
	var numbers []byte
	for i := range members {
		m := &members[i]
		if m.addresses[index] == "" {
			continue
		}
		numbers = numbers[:0]
		for j := range service.Spec.Ports {
			numbers = binary.BigEndian.AppendUint32(numbers, uint32(portOf(m.pod, &service.Spec.Ports[j])))
		}
		g := byNumbers[string(numbers)]
		if g == nil {
			g = &group{family: family}
			for j := range service.Spec.Ports {
				p := &service.Spec.Ports[j]
				if number := portOf(m.pod, p); number != 0 {
					g.ports = append(g.ports, discoveryv1.EndpointPort{
						Name:        &p.Name,
						Protocol:    &p.Protocol,
						Port:        &number,
						AppProtocol: p.AppProtocol,
					})
				}
			}
			if groups == nil {
				g.endpoints = make([]discoveryv1.Endpoint, 0, len(members))
			}
			byNumbers[string(numbers)] = g
			groups = append(groups, g)
		}
		g.endpoints = append(g.endpoints, m.endpoint(service, index))
	}
	return groups
}

// portOf returns the pod's port number for a Service port, or zero if the pod has no port of that name.
func portOf(pod *kube.Pod, port *corev1.ServicePort) int32 {
	number, _ := endpointslice.FindPort(pod.Common, port)
	return int32(number)
}

// hasHostnameIn reports whether the pod gets a DNS name of its own under the Service.
func (m *member) hasHostnameIn(service *corev1.Service) bool {
	return m.pod.Hostname != "" && m.pod.Common.Spec.Subdomain == service.Name
}

func (m *member) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: "Pod", Namespace: m.pod.Namespace, Name: m.pod.Name, UID: m.pod.UID}
}

// endpoint returns the member as an Endpoint. The result points into the member and its pod, which never change.
func (m *member) endpoint(service *corev1.Service, family int) discoveryv1.Endpoint {
	e := discoveryv1.Endpoint{
		Addresses:  m.addresses[family : family+1],
		TargetRef:  m.reference(),
		Conditions: discoveryv1.EndpointConditions{Ready: &m.ready, Serving: &m.serving, Terminating: &m.terminating},
	}
	if m.pod.NodeName != "" {
		e.NodeName = &m.pod.NodeName
	}
	if m.zone != "" {
		e.Zone = &m.zone
	}
	if m.hasHostnameIn(service) {
		e.Hostname = &m.pod.Hostname
	}
	return e
}

func hintOf(hints *discoveryv1.EndpointHints) (hint sdk.Hint) {
	if hints == nil {
		return hint
	}
	for _, zone := range hints.ForZones {
		hint.Zones = append(hint.Zones, zone.Name)
	}
	for _, node := range hints.ForNodes {
		hint.Nodes = append(hint.Nodes, node.Name)
	}
	return hint
}

func hintsOf(hint sdk.Hint) *discoveryv1.EndpointHints {
	if len(hint.Zones)+len(hint.Nodes) == 0 {
		return nil
	}
	hints := &discoveryv1.EndpointHints{}
	for _, name := range hint.Zones {
		hints.ForZones = append(hints.ForZones, discoveryv1.ForZone{Name: name})
	}
	for _, name := range hint.Nodes {
		hints.ForNodes = append(hints.ForNodes, discoveryv1.ForNode{Name: name})
	}
	return hints
}
