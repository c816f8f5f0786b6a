package endpoints

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// maxHints is the API's limit on an endpoint's hints, for zones and for nodes.
const maxHints = 8

// decider reads what the decision about a Service depends on, and asks the modules. The controller and the dry run share it.
type decider struct {
	point         *decision.Point[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer]
	nodes         kube.Lister[*corev1.Node]
	namespaces    kube.Lister[*corev1.Namespace]
	selectorIndex *selectorIndex
	// zoneCapacity is the last result of countCapacity.
	zoneCapacity atomic.Pointer[zoneCapacity]
}

func newDecider(reader kube.Reader, set *decision.Set) *decider {
	return &decider{
		point:         decision.Serve(set, points.EndpointsSelect()),
		nodes:         kube.Read(reader, kube.Nodes()),
		namespaces:    kube.Read(reader, kube.Namespaces()),
		selectorIndex: newSelectorIndex(kube.Read(reader, kube.Pods())),
	}
}

func isReady(pod *kube.Pod) bool { return pod.Ready == corev1.ConditionTrue }

// member is a pod that has an address for a Service.
type member struct {
	pod  *kube.Pod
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

func (d *decider) observe(service *corev1.Service, pods []*kube.Pod) *observed {
	seen := &observed{service: service, members: make([]member, 0, len(pods)), zoneCapacity: d.zoneCapacity.Load()}
	for _, pod := range pods {
		m := member{pod: pod, serving: isReady(pod), terminating: pod.DeletionTimestamp != nil}
		if pod.IsFinished() {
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
		if node := d.nodes.Get(pod.NodeName); node != nil {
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

func addressOf(pod *kube.Pod, family corev1.IPFamily) string {
	for _, ip := range pod.IPs {
		if address, err := netip.ParseAddr(ip); err == nil && address.Is4() {
			if family == corev1.IPv4Protocol {
				return ip
			}
		} else if sloppy := netutils.ParseIPSloppy(ip); sloppy != nil && netutils.IsIPv6(sloppy) == (family == corev1.IPv6Protocol) {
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

func (d *decider) decide(ctx context.Context, seen *observed) (none decision.Decision[sdk.EndpointsSelectAnswer], _ error) {
	if d.point.Empty() {
		return none, nil
	}
	namespace, err := d.namespaces.GetOrFetch(ctx, seen.service.Namespace)
	if err != nil {
		return none, err
	}
	return d.point.Decide(ctx, seen.question(namespace))
}

func (o *observed) question(namespace *corev1.Namespace) decision.Question[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer] {
	s := o.service
	in := &sdk.EndpointsSelectInput{
		Service: sdk.EndpointsService{
			Meta:                  view.Meta(s),
			Headless:              isHeadless(s),
			InternalTrafficPolicy: string(ptr.Deref(s.Spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)),
			ExternalTrafficPolicy: string(s.Spec.ExternalTrafficPolicy),
		},
		Namespace: view.Meta(namespace),
		Endpoints: make([]sdk.Endpoint, len(o.members)),
		Zones:     o.zoneCapacity.zones,
	}
	for i, m := range o.members {
		in.Endpoints[i] = sdk.Endpoint{
			Pod:         m.pod.Name,
			Labels:      m.pod.Labels,
			Node:        m.pod.NodeName,
			Zone:        m.zone,
			Ready:       m.ready,
			Serving:     m.serving,
			Terminating: m.terminating,
		}
	}
	return decision.Question[sdk.EndpointsSelectInput, sdk.EndpointsSelectAnswer]{
		Subject: decision.About("v1", "Service", s, ""),
		Input:   in,
		Guard:   o.check,
		Effect:  o.effect,
	}
}

func (o *observed) has(pod string) bool {
	_, found := slices.BinarySearchFunc(o.members, pod, func(m member, name string) int { return strings.Compare(m.pod.Name, name) })
	return found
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
