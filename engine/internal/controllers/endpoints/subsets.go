package endpoints

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// subsetsOf returns the content of an Endpoints object. It uses only the Service's first IP family.
// Ports that have the same pods share a subset. The function has no side effects.
func subsetsOf(service *corev1.Service, all []member) (subsets []corev1.EndpointSubset, truncated bool) {
	members := make([]*member, 0, len(all))
	for i := range all {
		if m := &all[i]; m.addresses[0] != "" && (!m.terminating || service.Spec.PublishNotReadyAddresses) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b *member) int {
		return cmp.Or(strings.Compare(a.addresses[0], b.addresses[0]), cmp.Compare(a.pod.UID, b.pod.UID))
	})

	// pods[i] has the members of subsets[i].
	var pods [][]*member
	if len(service.Spec.Ports) == 0 && len(members) > 0 {
		subsets = []corev1.EndpointSubset{{}}
		pods = [][]*member{members}
	}
	for i := range service.Spec.Ports {
		port := &service.Spec.Ports[i]
		for rest := members; len(rest) > 0; {
			number := portOf(rest[0].pod, port)
			var with, others []*member
			for _, m := range rest {
				if portOf(m.pod, port) == number {
					with = append(with, m)
				} else {
					others = append(others, m)
				}
			}
			rest = others
			if number == 0 {
				continue
			}
			at := slices.IndexFunc(pods, func(other []*member) bool { return slices.Equal(other, with) })
			if at < 0 {
				at = len(pods)
				subsets = append(subsets, corev1.EndpointSubset{})
				pods = append(pods, with)
			}
			subsets[at].Ports = append(subsets[at].Ports, corev1.EndpointPort{
				Name:        port.Name,
				Port:        number,
				Protocol:    port.Protocol,
				AppProtocol: port.AppProtocol,
			})
		}
	}

	truncated = fillSubsets(service, subsets, pods)
	isEmpty := func(s corev1.EndpointSubset) bool { return len(s.Addresses)+len(s.NotReadyAddresses) == 0 }
	return slices.DeleteFunc(subsets, isEmpty), truncated
}

// fillSubsets adds at most apiMaximum addresses to the subsets. It adds them round-robin,
// ready pods first, so that truncation leaves no port without an address.
func fillSubsets(service *corev1.Service, subsets []corev1.EndpointSubset, pods [][]*member) (truncated bool) {
	room := apiMaximum
	for _, ready := range []bool{true, false} {
		next := make([]int, len(pods))
		for added := true; added; {
			added = false
			for i, list := range pods {
				for next[i] < len(list) && list[next[i]].ready != ready {
					next[i]++
				}
				if next[i] == len(list) {
					continue
				} else if room == 0 {
					return true
				}
				m := list[next[i]]
				into := &subsets[i].NotReadyAddresses
				if ready {
					into = &subsets[i].Addresses
				}
				address := corev1.EndpointAddress{IP: m.addresses[0], NodeName: &m.pod.NodeName, TargetRef: m.reference()}
				if m.hasHostnameIn(service) {
					address.Hostname = m.pod.Hostname
				}
				if m.pod.NodeName == "" {
					address.NodeName = nil
				}
				*into = append(*into, address)
				next[i]++
				room--
				added = true
			}
		}
	}
	return false
}

// digest returns a hash that is the same for equivalent subsets, however they are ordered and grouped.
func digest(seed maphash.Seed, subsets []corev1.EndpointSubset) (sum uint64) {
	type portKey struct {
		plain       corev1.EndpointPort
		appProtocol string
	}
	type addressKey struct {
		ip, hostname, node string
		target             corev1.ObjectReference
		ready              bool
	}
	for _, subset := range subsets {
		// A product of sums is the sum over every pair of a port and an address.
		var ports, addresses uint64
		for _, p := range subset.Ports {
			plain := corev1.EndpointPort{Name: p.Name, Port: p.Port, Protocol: p.Protocol}
			ports += maphash.Comparable(seed, portKey{plain, ptr.Deref(p.AppProtocol, "")}) | 1
		}
		for i, list := range [][]corev1.EndpointAddress{subset.Addresses, subset.NotReadyAddresses} {
			for _, a := range list {
				addresses += maphash.Comparable(seed, addressKey{
					ip:       a.IP,
					hostname: a.Hostname,
					node:     ptr.Deref(a.NodeName, ""),
					target:   ptr.Deref(a.TargetRef, corev1.ObjectReference{}),
					ready:    i == 0,
				})
			}
		}
		sum += max(ports, 1) * addresses
	}
	return sum
}
