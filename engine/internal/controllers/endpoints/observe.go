package endpoints

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	sliceutil "k8s.io/endpointslice/util"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

// includeTerminating is the second argument of ShouldPodBeInEndpoints. Slices list terminating pods too.
const includeTerminating = true

// maxHints is the API's limit on an endpoint's hints, for zones and for nodes.
const maxHints = 8

// member is a pod that has an address for a Service.
type member struct {
	pod  *corev1.Pod
	zone string
	// addresses has one for each of the Service's families, empty where the pod has none.
	addresses                   [2]string
	ready, serving, terminating bool
}

// observed is all the cluster state that the decision about one Service depends on. It never changes.
type observed struct {
	service *corev1.Service
	// members are sorted by name.
	members []member
	// nodeless has the pods whose node is not in the cache. They are left out of slices until it is.
	nodeless  []member
	lacksNode bool
	// invalidAddresses names each pod with an address that no slice may have, and the address.
	invalidAddresses []string
	zoneCapacity     *zoneCapacity
}

func (c *Controller) observe(service *corev1.Service, pods []*corev1.Pod) *observed {
	seen := &observed{service: service, members: make([]member, 0, len(pods)), zoneCapacity: c.zoneCapacity.Load()}
	for _, pod := range pods {
		m := member{pod: pod, serving: sliceutil.IsPodReady(pod), terminating: pod.DeletionTimestamp != nil}
		if !sliceutil.ShouldPodBeInEndpoints(pod, includeTerminating) {
			continue
		}
		for i, family := range familiesOf(service) {
			address := addressOf(pod, family)
			if isSpecial(address) {
				seen.invalidAddresses = append(seen.invalidAddresses, pod.Name+" has "+address)
			} else {
				m.addresses[i] = address
			}
		}
		if m.addresses == [2]string{} {
			continue
		}
		m.ready = service.Spec.PublishNotReadyAddresses || (m.serving && !m.terminating)
		if node, _ := c.nodes.Get(pod.Spec.NodeName); node != nil { // a lister's only error is NotFound
			m.zone = node.Labels[corev1.LabelTopologyZone]
		} else {
			seen.lacksNode = true
			if !service.Spec.PublishNotReadyAddresses {
				seen.nodeless = append(seen.nodeless, m)
				continue
			}
		}
		seen.members = append(seen.members, m)
	}
	return seen
}

// familiesOf returns a Service's IP families, at most two. The API server sets them for every Service that selects pods.
func familiesOf(service *corev1.Service) []corev1.IPFamily {
	return service.Spec.IPFamilies[:min(len(service.Spec.IPFamilies), 2)]
}

func addressOf(pod *corev1.Pod, family corev1.IPFamily) string {
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is4() {
			if family == corev1.IPv4Protocol {
				return ip.IP
			}
		} else if sloppy := netutils.ParseIPSloppy(ip.IP); sloppy != nil && netutils.IsIPv6(sloppy) == (family == corev1.IPv6Protocol) {
			// Return the canonical form. A pod may write its address in ways that a slice does not accept.
			return sloppy.String()
		}
	}
	return ""
}

// isSpecial reports whether the API server accepts an address in a pod, but refuses it in a slice or Endpoints.
func isSpecial(text string) bool {
	if text == "" {
		return false
	}
	address, _ := netip.ParseAddr(text) // addressOf has made it canonical
	return address.IsUnspecified() || address.IsLoopback() || address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast()
}

func isHeadless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

func (c *Controller) decide(ctx context.Context, seen *observed) (none decision.Decision[sdk.EndpointsSelectAnswer], _ error) {
	if c.point.Empty() {
		return none, nil
	}
	s := seen.service
	namespace, err := c.namespaces.Get(ctx, s.Namespace)
	if err != nil {
		return none, err
	}
	in := &sdk.EndpointsSelectInput{
		Service: sdk.EndpointsService{
			Meta:                  view.Meta(s),
			Headless:              isHeadless(s),
			InternalTrafficPolicy: string(ptr.Deref(s.Spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)),
			ExternalTrafficPolicy: string(s.Spec.ExternalTrafficPolicy),
		},
		Namespace: view.Meta(namespace),
		Endpoints: make([]sdk.Endpoint, len(seen.members)),
		Zones:     seen.zoneCapacity.zones,
	}
	for i, m := range seen.members {
		in.Endpoints[i] = sdk.Endpoint{
			Pod:         m.pod.Name,
			Labels:      m.pod.Labels,
			Node:        m.pod.Spec.NodeName,
			Zone:        m.zone,
			Ready:       m.ready,
			Serving:     m.serving,
			Terminating: m.terminating,
		}
	}
	return c.point.Decide(ctx, decision.Question[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer]{
		Subject: decision.About("v1", "Service", s, ""),
		Input:   in,
		Guard:   seen.check,
		Effect:  seen.effect,
	})
}

func (o *observed) has(pod string) bool {
	_, found := slices.BinarySearchFunc(o.members, pod, func(m member, name string) int { return strings.Compare(m.pod.Name, name) })
	return found
}

// check is the guard of endpoints.select. It also refuses hints that the API server
// would refuse, because a refused write would block every other endpoint of the slice.
func (o *observed) check(answer *sdk.EndpointsSelectAnswer) error {
	for _, pod := range answer.Exclude {
		if !o.has(pod) {
			return fmt.Errorf("exclude has %q, which is not one of the Service's endpoints", pod)
		}
	}
	validZones, validNodes := sets.New[string](), sets.New[string]()
	for _, pod := range slices.Sorted(maps.Keys(answer.Hints)) {
		if !o.has(pod) {
			return fmt.Errorf("hints has %q, which is not one of the Service's endpoints", pod)
		}
		if err := checkNames(answer.Hints[pod].Zones, validation.IsValidLabelValue, validZones); err != nil {
			return fmt.Errorf("hints.%s.zones %w", pod, err)
		}
		if err := checkNames(answer.Hints[pod].Nodes, validation.IsDNS1123Subdomain, validNodes); err != nil {
			return fmt.Errorf("hints.%s.nodes %w", pod, err)
		}
	}
	if len(answer.Exclude) == 0 || (answer.AllowEmpty != nil && *answer.AllowEmpty) {
		return nil
	}
	left := without(o.members, answer.Exclude)
	for i, family := range familiesOf(o.service) {
		usable := func(m member) bool { return m.ready && m.addresses[i] != "" }
		if slices.ContainsFunc(o.members, usable) && !slices.ContainsFunc(left, usable) {
			return fmt.Errorf("exclude leaves no ready %s endpoint; set allowEmpty if that is meant", family)
		}
		for _, port := range o.service.Spec.Ports {
			serves := func(m member) bool { return usable(m) && portOf(m.pod, &port) != 0 }
			if slices.ContainsFunc(o.members, serves) && !slices.ContainsFunc(left, serves) {
				return fmt.Errorf("exclude leaves no ready endpoint for port %d; set allowEmpty if that is meant", port.Port)
			}
		}
	}
	return nil
}

func checkNames(names []string, problems func(string) []string, valid sets.Set[string]) error {
	if len(names) > maxHints {
		return fmt.Errorf("has %d names; the limit is %d", len(names), maxHints)
	}
	for i, name := range names {
		if !valid.Has(name) && (name == "" || problems(name) != nil) {
			return fmt.Errorf("has %q, which is no valid name", name)
		}
		valid.Insert(name)
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("has %q twice", name)
		}
	}
	return nil
}

func without(members []member, pods []string) []member {
	if len(pods) == 0 {
		return members
	}
	excluded := sets.New(pods...)
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return excluded.Has(m.pod.Name) })
}

// keepPublished returns the answer to use while a module under `hold` fails. The pods that are published
// stay published, with their hints, and no pod is added. If that leaves none ready, all pods are published.
func (o *observed) keepPublished(existing []*discoveryv1.EndpointSlice) sdk.EndpointsSelectAnswer {
	answer := sdk.EndpointsSelectAnswer{Hints: map[string]sdk.Hint{}}
	for _, slice := range existing {
		for _, e := range slice.Endpoints {
			if e.TargetRef != nil && o.has(e.TargetRef.Name) {
				answer.Hints[e.TargetRef.Name] = hintOf(e.Hints)
			}
		}
	}
	for _, m := range o.members {
		if _, published := answer.Hints[m.pod.Name]; !published {
			answer.Exclude = append(answer.Exclude, m.pod.Name)
		}
	}
	if o.check(&answer) != nil {
		return sdk.EndpointsSelectAnswer{}
	}
	return answer
}

// published returns the members for an Endpoints object, which does not need their nodes. The modules
// were not asked about the pods whose node is unknown, so those are left out if any other pod is excluded.
func (o *observed) published(answer *sdk.EndpointsSelectAnswer) []member {
	if len(answer.Exclude) > 0 {
		return without(o.members, answer.Exclude)
	}
	return append(slices.Clip(o.members), o.nodeless...)
}
