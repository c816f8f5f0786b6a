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
	// leftovers are the stock controller's old slices. They are deleted even if it has changed them since they were read.
	leftovers []*discoveryv1.EndpointSlice
}

func managerOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Labels[discoveryv1.LabelManagedBy]
}

// inheritedLabels returns the Service's labels merged with more, and with the headless label set to match the Service.
func inheritedLabels(service *corev1.Service, more map[string]string) map[string]string {
	all := labels.Merge(service.Labels, more)
	delete(all, corev1.IsHeadlessService)
	if isHeadless(service) {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

// template is the metadata of a new slice.
func template(service *corev1.Service, manager string) metav1.ObjectMeta {
	sliceLabels := map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager}
	return metav1.ObjectMeta{
		Namespace:       service.Namespace,
		GenerateName:    service.Name + "-",
		Labels:          inheritedLabels(service, sliceLabels),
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

// pack plans as few writes as it can. An endpoint stays in its slice, new endpoints go into slices that
// must be written anyway, and a slice that becomes empty is reused. It has no side effects.
//  1. Sort the existing slices by group. Delete those that this Service does not own.
//  2. Pack each group.
//  3. Reuse spare slices in place of new ones, and delete the rest.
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

	var packed []*packedSlice
	var spare []*discoveryv1.EndpointSlice
	for _, g := range want.groups {
		key := groupKey(g.family, g.ports)
		filled, emptied := packGroup(g, byKey[key], meta.Labels, limit)
		packed = append(packed, filled...)
		spare = append(spare, emptied...)
		delete(byKey, key)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		spare = append(spare, byKey[key]...)
	}

	for _, b := range packed {
		i := slices.IndexFunc(spare, func(s *discoveryv1.EndpointSlice) bool { return s.AddressType == b.group.family })
		if b.was == nil && i >= 0 {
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

// packGroup puts one group's endpoints into slices. It also returns the existing slices that are now empty.
//  1. Keep each endpoint in the slice that has it.
//  2. Add the other endpoints to slices that have changed anyway, the fullest first.
//  3. Put the rest into one slice that has room for them all, or into new slices.
func packGroup(
	g *group, existing []*discoveryv1.EndpointSlice, labels map[string]string, limit int,
) (packed []*packedSlice, emptied []*discoveryv1.EndpointSlice) {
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
		if len(b.endpoints) > 0 || (len(g.endpoints) == 0 && packed == nil) {
			packed = append(packed, b)
		} else {
			emptied = append(emptied, slice)
		}
	}

	rest := slices.Sorted(maps.Values(unplaced))
	fill := func(b *packedSlice) {
		room := min(max(limit-len(b.endpoints), 0), len(rest))
		b.endpoints = append(b.endpoints, rest[:room]...)
		b.changed = true
		rest = rest[room:]
	}
	slices.SortStableFunc(packed, func(a, b *packedSlice) int { return len(b.endpoints) - len(a.endpoints) })
	for _, b := range packed {
		if b.changed {
			fill(b)
		}
	}

	for reusable := len(emptied); len(rest) > 0 || packed == nil; reusable-- {
		// Prefer a new entry while pack can give it an emptied slice. That slice needs a write anyway, so filling it is free.
		i := slices.IndexFunc(packed, func(b *packedSlice) bool { return len(b.endpoints)+len(rest) <= limit })
		if i < 0 || reusable > 0 {
			i = len(packed)
			packed = append(packed, &packedSlice{group: g})
		}
		fill(packed[i])
	}
	return packed, emptied
}

func (b *packedSlice) slice(meta metav1.ObjectMeta, labels map[string]string) *discoveryv1.EndpointSlice {
	meta.Labels = labels
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  meta,
		AddressType: b.group.family,
		Ports:       b.group.ports,
		Endpoints:   make([]discoveryv1.Endpoint, len(b.endpoints)),
	}
	for i, index := range b.endpoints {
		slice.Endpoints[i] = b.group.endpoints[index]
	}
	return slice
}

func sameEndpoint(a, b *discoveryv1.Endpoint) bool {
	hintsA, hintsB := ptr.Deref(a.Hints, discoveryv1.EndpointHints{}), ptr.Deref(b.Hints, discoveryv1.EndpointHints{})
	sameTarget := slices.Equal(a.Addresses, b.Addresses) && ptr.Equal(a.TargetRef, b.TargetRef)
	sameConditions := ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) &&
		ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) &&
		ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating)
	sameLocation := ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone) && ptr.Equal(a.Hostname, b.Hostname)
	sameHints := slices.Equal(hintsA.ForZones, hintsB.ForZones) && slices.Equal(hintsA.ForNodes, hintsB.ForNodes)
	return sameTarget && sameConditions && sameLocation && sameHints
}
