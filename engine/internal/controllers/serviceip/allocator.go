package serviceip

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/sdk"
)

// slot is one address or node port.
type slot struct {
	family pool.Family
	number pool.Number
}

func (s slot) String() string { return s.number.Text(s.family) }

func portSlot(port int32) slot { return slot{pool.Ports, pool.Port(port)} }

// network is one range of a ServiceCIDR.
type network struct {
	name   string
	prefix netip.Prefix
	hosts  pool.Span
	ready  bool
	used   int64
}

func (n *network) has(s slot) bool {
	return pool.FamilyOf(n.prefix.Addr()) == s.family && n.hosts.Has(s.number)
}

// networksOf returns the ranges of the ServiceCIDRs. The API server's own come first, starting with its primary family.
func networksOf(cidrs []*networkingv1.ServiceCIDR) (all []*network) {
	order := func(c *networkingv1.ServiceCIDR) string {
		if c.Name == "kubernetes" {
			return ""
		}
		return c.Name
	}
	byOrder := func(a, b *networkingv1.ServiceCIDR) int { return strings.Compare(order(a), order(b)) }
	for _, c := range slices.SortedFunc(slices.Values(cidrs), byOrder) {
		for _, prefix := range pool.Prefixes(c.Spec.CIDRs) {
			hosts, hasHosts := pool.Hosts(prefix)
			all = append(all, &network{name: c.Name, prefix: prefix, hosts: hosts, ready: hasHosts && isReady(c) && !isTooWide(prefix)})
		}
	}
	return all
}

// isReady reports whether a ServiceCIDR can be allocated from. As in the API server, one with no condition yet counts as ready.
func isReady(cidr *networkingv1.ServiceCIDR) bool {
	condition := meta.FindStatusCondition(cidr.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
	return cidr.DeletionTimestamp == nil && (condition == nil || condition.Status == metav1.ConditionTrue)
}

// isTooWide reports whether the API server accepts a range, and then allocates nothing from it.
func isTooWide(prefix netip.Prefix) bool { return prefix.Addr().Is6() && prefix.Bits() < 64 }

// nodePortsOf returns a Service's node ports, sorted. It returns none for a type that has none.
// An ExternalName Service, for example, may state node ports that it never gets.
func nodePortsOf(service *corev1.Service) (ports []int32) {
	if !hasNodePorts(service) {
		return nil
	}
	for _, p := range service.Spec.Ports {
		ports = append(ports, p.NodePort)
	}
	ports = append(ports, service.Spec.HealthCheckNodePort)
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port int32) bool { return port == 0 })
}

// allocator is this replica's view of which slots are taken and which are reserved.
type allocator struct {
	mu        sync.Mutex
	taken     map[pool.Family]*pool.Set
	networks  []*network
	addresses map[slot]struct{}
	// ports has each Service's node ports as they were counted. The delete event cannot be used for that,
	// because the write that removes a Service's last finalizer may also change its spec.
	ports        map[types.UID][]int32
	portUsers    map[int32]int
	reservations map[slot]reservation
}

// reservation is a slot that is set aside for one request. since is on this replica's clock.
type reservation struct {
	holder string
	since  time.Time
	// uid and version are the Lease's, once it is known.
	uid     types.UID
	version string
}

func newAllocator() *allocator {
	return &allocator{
		taken:        map[pool.Family]*pool.Set{pool.IPv4: {}, pool.IPv6: {}, pool.Ports: {}},
		addresses:    map[slot]struct{}{},
		ports:        map[types.UID][]int32{},
		portUsers:    map[int32]int{},
		reservations: map[slot]reservation{},
	}
}

func (a *allocator) setNetworks(networks []*network) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.networks = networks
	for s := range a.addresses {
		a.count(s, 1)
	}
}

func (a *allocator) count(s slot, change int64) {
	for _, n := range a.networks {
		if n.has(s) {
			n.used += change
		}
	}
}

// addressExists is a value for setAddress's exists argument.
const addressExists = true

func (a *allocator) setAddress(s slot, exists bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch _, known := a.addresses[s]; {
	case exists && !known:
		a.addresses[s] = struct{}{}
		a.taken[s.family].Add(s.number)
		a.count(s, 1)
	case known && !exists:
		delete(a.addresses, s)
		a.taken[s.family].Remove(s.number)
		a.count(s, -1)
	}
}

// setPorts records a Service's node ports, and returns those that it had before.
func (a *allocator) setPorts(service types.UID, ports []int32) []int32 {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.ports[service]
	for _, port := range ports {
		a.portUsers[port]++
		a.taken[pool.Ports].Add(pool.Port(port))
	}
	for _, port := range before {
		a.portUsers[port]--
		if a.portUsers[port] == 0 {
			delete(a.portUsers, port)
			a.taken[pool.Ports].Remove(pool.Port(port))
		}
	}
	a.ports[service] = ports
	if len(ports) == 0 {
		delete(a.ports, service)
	}
	return before
}

// allocatableRanges is where one family can be allocated.
type allocatableRanges struct {
	family pool.Family
	// all includes the ranges that are not ready.
	all, ready pool.Spans
	name       string
	cidrs      []sdk.ServiceCIDR
}

func (a *allocator) allocatableRanges(family pool.Family) allocatableRanges {
	a.mu.Lock()
	defer a.mu.Unlock()
	var all, ready []pool.Span
	ranges := allocatableRanges{family: family, name: "every ServiceCIDR"}
	for _, n := range a.networks {
		if pool.FamilyOf(n.prefix.Addr()) != family {
			continue
		}
		all = append(all, pool.Whole(n.prefix))
		if n.ready {
			ready = append(ready, n.hosts)
			ranges.cidrs = append(ranges.cidrs, sdk.ServiceCIDR{Name: n.name, CIDR: n.prefix.String(), Used: n.used})
		}
	}
	ranges.all = pool.Union(all...)
	ranges.ready = pool.Union(ready...)
	return ranges
}

// families returns the IP families that the API server was started with, the primary first.
func (a *allocator) families() (families []pool.Family) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, n := range a.networks {
		if n.name == a.networks[0].name {
			families = append(families, pool.FamilyOf(n.prefix.Addr()))
		}
	}
	return families
}
