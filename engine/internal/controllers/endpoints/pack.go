package endpoints

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// plan is the writes that bring a Service's slices up to date.
type plan struct {
	create, update, remove []*discoveryv1.EndpointSlice
	// leftovers are stock's, to delete whatever it last wrote to them.
	leftovers []*discoveryv1.EndpointSlice
}

func managerOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Labels[discoveryv1.LabelManagedBy]
}

// inherited is the Service's labels, and more.
func inherited(service *corev1.Service, more map[string]string) map[string]string {
	all := labels.Merge(service.Labels, more)
	if delete(all, corev1.IsHeadlessService); isHeadless(service) {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

// template is the metadata of a new slice.
func template(service *corev1.Service, manager string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: service.Namespace, GenerateName: service.Name + "-",
		Labels:          inherited(service, map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(service, corev1.SchemeGroupVersion.WithKind("Service"))},
	}
}

// packedSlice is a slice while it is packed. Its endpoints are indexes into its group's.
type packedSlice struct {
	was       *discoveryv1.EndpointSlice
	group     *group
	endpoints []int
	changed   bool
}

// pack keeps writes few: an endpoint stays in its slice, new ones go where a
// write is due anyway, and a slice that empties is used again. It is pure.
func pack(want selection, existing []*discoveryv1.EndpointSlice, meta metav1.ObjectMeta, limit int) (p plan) {
	byKey := map[string][]*discoveryv1.EndpointSlice{}
	for _, slice := range existing {
		if slices.ContainsFunc(slice.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == meta.OwnerReferences[0].UID }) {
			key := groupKey(slice.AddressType, slice.Ports)
			byKey[key] = append(byKey[key], slice)
		} else {
			p.remove = append(p.remove, slice)
		}
	}
	var bins []*packedSlice
	var spare []*discoveryv1.EndpointSlice
	for _, g := range want.groups {
		key := groupKey(g.family, g.ports)
		filled, emptied := packGroup(g, byKey[key], meta.Labels, limit)
		bins, spare = append(bins, filled...), append(spare, emptied...)
		delete(byKey, key)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		spare = append(spare, byKey[key]...)
	}
	for _, b := range bins {
		if i := slices.IndexFunc(spare, func(s *discoveryv1.EndpointSlice) bool { return s.AddressType == b.group.family }); b.was == nil && i >= 0 {
			b.was = spare[i]
			spare = slices.Delete(spare, i, i+1)
		}
		switch {
		case b.was == nil:
			p.create = append(p.create, b.slice(meta, meta.Labels))
		case b.changed:
			p.update = append(p.update, b.slice(b.was.ObjectMeta, meta.Labels))
		}
	}
	p.remove = append(p.remove, spare...)
	return p
}

func packGroup(g *group, existing []*discoveryv1.EndpointSlice, labels map[string]string, limit int) (bins []*packedSlice, emptied []*discoveryv1.EndpointSlice) {
	unplaced := make(map[string]int, len(g.endpoints))
	for i := range g.endpoints {
		unplaced[g.endpoints[i].TargetRef.Name] = i
	}
	for _, slice := range existing {
		b := &packedSlice{was: slice, group: g, changed: !maps.Equal(slice.Labels, labels), endpoints: make([]int, 0, len(slice.Endpoints))}
		for j := range slice.Endpoints {
			e := &slice.Endpoints[j]
			pod := ptr.Deref(e.TargetRef, corev1.ObjectReference{}).Name
			i, wanted := unplaced[pod]
			if wanted {
				delete(unplaced, pod)
				b.endpoints = append(b.endpoints, i)
			}
			b.changed = b.changed || !wanted || !sameEndpoint(e, &g.endpoints[i])
		}
		if len(b.endpoints) > 0 || (len(g.endpoints) == 0 && bins == nil) {
			bins = append(bins, b)
		} else {
			emptied = append(emptied, slice)
		}
	}
	rest := slices.Sorted(maps.Values(unplaced))
	fill := func(b *packedSlice) {
		room := min(max(limit-len(b.endpoints), 0), len(rest))
		b.endpoints, rest, b.changed = append(b.endpoints, rest[:room]...), rest[room:], true
	}
	slices.SortStableFunc(bins, func(a, b *packedSlice) int { return len(b.endpoints) - len(a.endpoints) })
	for _, b := range bins {
		if b.changed {
			fill(b)
		}
	}
	for reusable := len(emptied); len(rest) > 0 || bins == nil; reusable-- {
		// An emptied slice costs a write either way, so filling that is free.
		i := slices.IndexFunc(bins, func(b *packedSlice) bool { return len(b.endpoints)+len(rest) <= limit })
		if i < 0 || reusable > 0 {
			i, bins = len(bins), append(bins, &packedSlice{group: g})
		}
		fill(bins[i])
	}
	return bins, emptied
}

func (b *packedSlice) slice(meta metav1.ObjectMeta, labels map[string]string) *discoveryv1.EndpointSlice {
	meta.Labels = labels
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: b.group.family, Ports: b.group.ports, Endpoints: make([]discoveryv1.Endpoint, len(b.endpoints))}
	for i, index := range b.endpoints {
		slice.Endpoints[i] = b.group.endpoints[index]
	}
	return slice
}

func sameEndpoint(a, b *discoveryv1.Endpoint) bool {
	hintsA, hintsB := ptr.Deref(a.Hints, discoveryv1.EndpointHints{}), ptr.Deref(b.Hints, discoveryv1.EndpointHints{})
	return slices.Equal(a.Addresses, b.Addresses) && ptr.Equal(a.TargetRef, b.TargetRef) &&
		ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) && ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) && ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating) &&
		ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone) && ptr.Equal(a.Hostname, b.Hostname) &&
		slices.Equal(hintsA.ForZones, hintsB.ForZones) && slices.Equal(hintsA.ForNodes, hintsB.ForNodes)
}
