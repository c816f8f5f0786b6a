package ipam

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

	"github.com/trimtab/trimtab/engine/internal/controllers/ipam/pool"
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

// networksOf has the API server's own ranges first, and its primary family first of those.
func networksOf(cidrs []*networkingv1.ServiceCIDR) (all []*network) {
	order := func(c *networkingv1.ServiceCIDR) string {
		if c.Name == "kubernetes" {
			return ""
		}
		return c.Name
	}
	for _, c := range slices.SortedFunc(slices.Values(cidrs), func(a, b *networkingv1.ServiceCIDR) int { return strings.Compare(order(a), order(b)) }) {
		for _, prefix := range prefixes(c.Spec.CIDRs) {
			hosts, hasHosts := pool.Hosts(prefix)
			all = append(all, &network{name: c.Name, prefix: prefix, hosts: hosts, ready: hasHosts && isReady(c) && !isTooWide(prefix)})
		}
	}
	return all
}

// isReady follows the API server, which takes a range with no condition yet for ready.
func isReady(cidr *networkingv1.ServiceCIDR) bool {
	condition := meta.FindStatusCondition(cidr.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
	return cidr.DeletionTimestamp == nil && (condition == nil || condition.Status == metav1.ConditionTrue)
}

// isTooWide reports whether the API server accepts a range, and then allocates nothing from it.
func isTooWide(prefix netip.Prefix) bool { return prefix.Addr().Is6() && prefix.Bits() < 64 }

// nodePortsOf is empty for an ExternalName, which may state ports that it never gets.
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

// allocator is what is taken and what is reserved, as this replica knows it.
type allocator struct {
	mu        sync.Mutex
	taken     map[pool.Family]*pool.Set
	networks  []*network
	addresses map[slot]struct{}
	// ports is by Service, since one that goes by its last finalizer may go with
	// another spec than it was counted with.
	ports     map[types.UID][]int32
	portUsers map[int32]int
	holds     map[slot]reservation
}

// reservation is a reservation. Its time is on this replica's clock.
type reservation struct {
	holder string
	since  time.Time
	// uid and version are the Lease's, once it is known.
	uid     types.UID
	version string
}

func newAllocator() *allocator {
	return &allocator{
		taken:     map[pool.Family]*pool.Set{pool.IPv4: {}, pool.IPv6: {}, pool.Ports: {}},
		addresses: map[slot]struct{}{}, ports: map[types.UID][]int32{}, portUsers: map[int32]int{}, holds: map[slot]reservation{},
	}
}

func (b *allocator) setNetworks(networks []*network) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.networks = networks
	for s := range b.addresses {
		b.count(s, 1)
	}
}

func (b *allocator) count(s slot, change int64) {
	for _, n := range b.networks {
		if n.has(s) {
			n.used += change
		}
	}
}

func (b *allocator) setAddress(s slot, exists bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch _, known := b.addresses[s]; {
	case exists && !known:
		b.addresses[s] = struct{}{}
		b.taken[s.family].Add(s.number)
		b.count(s, 1)
	case known && !exists:
		delete(b.addresses, s)
		b.taken[s.family].Remove(s.number)
		b.count(s, -1)
	}
}

// setPorts returns the ports that the Service had before.
func (b *allocator) setPorts(service types.UID, ports []int32) []int32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.ports[service]
	for _, port := range ports {
		b.portUsers[port]++
		b.taken[pool.Ports].Add(pool.Port(port))
	}
	for _, port := range before {
		if b.portUsers[port]--; b.portUsers[port] == 0 {
			delete(b.portUsers, port)
			b.taken[pool.Ports].Remove(pool.Port(port))
		}
	}
	if b.ports[service] = ports; len(ports) == 0 {
		delete(b.ports, service)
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

func (b *allocator) allocatableRanges(family pool.Family) allocatableRanges {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all, ready []pool.Span
	g := allocatableRanges{family: family, name: "every ServiceCIDR"}
	for _, n := range b.networks {
		if pool.FamilyOf(n.prefix.Addr()) != family {
			continue
		}
		if all = append(all, pool.Whole(n.prefix)); n.ready {
			ready, g.cidrs = append(ready, n.hosts), append(g.cidrs, sdk.ServiceCIDR{Name: n.name, CIDR: n.prefix.String(), Used: n.used})
		}
	}
	g.all, g.ready = pool.Union(all...), pool.Union(ready...)
	return g
}

// families are those that the API server was started with, the primary first.
func (b *allocator) families() (families []pool.Family) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range b.networks {
		if n.name == b.networks[0].name {
			families = append(families, pool.FamilyOf(n.prefix.Addr()))
		}
	}
	return families
}
