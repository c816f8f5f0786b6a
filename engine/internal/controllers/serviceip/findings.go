package serviceip

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
)

// The types of finding. They are Events' reasons and a metric's label values.
const (
	leaked         = "Leaked"
	missing        = "Missing"
	duplicate      = "Duplicate"
	wrongReference = "WrongReference"
	outOfRange     = "OutOfRange"
	outsideItsPool = "OutsidePool"

	// apiServer is the managed-by label of the IPAddresses of Services.
	apiServer = "ipallocator.k8s.io"
)

// Finding is something wrong with an address or a node port.
type Finding struct {
	Type string `json:"type"`
	// Value is the address or the port.
	Value string `json:"value"`
	// Namespace and Service are the Service that has it, or that its IPAddress names.
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	Message   string `json:"message"`

	family pool.Family
	// uid is the Service's, or for a leak the IPAddress's.
	uid types.UID
}

// Snapshot has the ServiceCIDRs, IPAddresses and Services of a cluster.
type Snapshot struct {
	cidrs     []*networkingv1.ServiceCIDR
	addresses []*networkingv1.IPAddress
	services  []*corev1.Service
}

func pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}

// Read lists a Snapshot from the API server. It lists the Services last, so that an
// address whose Service is stored between the lists does not look like a leak.
func Read(ctx context.Context, client kubernetes.Interface) (s Snapshot, err error) {
	cidrs, err := client.NetworkingV1().ServiceCIDRs().List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, fmt.Errorf("list the ServiceCIDRs: %w", err)
	}
	addresses, err := client.NetworkingV1().IPAddresses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, fmt.Errorf("list the IPAddresses: %w", err)
	}
	services, err := client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, fmt.Errorf("list the Services: %w", err)
	}
	return Snapshot{pointers(cidrs.Items), pointers(addresses.Items), pointers(services.Items)}, nil
}

func isManaged(ip *networkingv1.IPAddress) bool {
	return ip.Labels[networkingv1.LabelManagedBy] == apiServer && ip.Spec.ParentRef != nil
}

func slotsOf(s *corev1.Service) (slots []slot) {
	for _, text := range s.Spec.ClusterIPs {
		if address, ok := addressSlot(text); ok {
			slots = append(slots, address)
		}
	}
	for _, port := range nodePortsOf(s) {
		slots = append(slots, portSlot(port))
	}
	return slots
}

func findingOn(s *corev1.Service, kind string, at slot, message string) Finding {
	return Finding{Type: kind, Value: at.String(), Namespace: s.Namespace, Service: s.Name, Message: message, family: at.family, uid: s.UID}
}

// findings returns the findings that need no module. It has no side effects. It does not know
// about requests in flight, so the caller must wait before it treats a leak as real.
func (snap Snapshot) findings(nodePorts pool.Span) (all []Finding) {
	networks := networksOf(snap.cidrs)
	records := map[slot]*networkingv1.IPAddress{}
	users := map[slot][]*corev1.Service{}
	for _, ip := range snap.addresses {
		if s, ok := addressSlot(ip.Name); ok {
			records[s] = ip
		}
	}
	for _, service := range snap.services {
		for _, s := range slotsOf(service) {
			users[s] = append(users[s], service)
		}
	}

	for s, services := range users {
		for _, service := range services {
			found := func(kind, what string) { all = append(all, findingOn(service, kind, s, s.String()+" "+what)) }
			portOutside := s.family == pool.Ports && !nodePorts.Has(s.number)
			addressOutside := s.family != pool.Ports && !covers(networks, s)
			if portOutside || addressOutside {
				found(outOfRange, "is outside the cluster's ranges; make the Service anew, or add a range")
			}
			switch ip := records[s]; {
			case len(services) > 1:
				found(duplicate, "belongs to another Service too; make one of them anew")
			case s.family == pool.Ports:
			case ip == nil:
				found(missing, "has no IPAddress, so it may be given out again")
			case ip.Spec.ParentRef == nil || *ip.Spec.ParentRef != parentFor(service.Namespace, service.Name):
				found(wrongReference, "has an IPAddress that names something else")
			}
		}
	}

	for s, ip := range records {
		if users[s] == nil && isManaged(ip) {
			all = append(all, Finding{
				Type:      leaked,
				Value:     ip.Name,
				Namespace: ip.Spec.ParentRef.Namespace,
				Service:   ip.Spec.ParentRef.Name,
				Message:   ip.Name + " is allocated, and no Service has it",
				family:    s.family,
				uid:       ip.UID,
			})
		}
	}
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Service, b.Service),
			cmp.Compare(a.Value, b.Value),
			cmp.Compare(a.Type, b.Type),
		)
	})
	return all
}

func parentFor(namespace, service string) networkingv1.ParentReference {
	return networkingv1.ParentReference{Resource: "services", Namespace: namespace, Name: service}
}
