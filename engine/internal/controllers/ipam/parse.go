package ipam

import (
	"net/netip"
	"strings"

	netutils "k8s.io/utils/net"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
)

// addressSlot reads an address as the API server does. So 10.96.0.053 and
// ::ffff:10.96.0.53 are both 10.96.0.53, which is the name of their IPAddress.
func addressSlot(text string) (slot, bool) {
	address, ok := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	if !ok {
		return slot{}, false
	}
	address = address.Unmap()
	return slot{pool.FamilyOf(address), pool.Address(address)}, true
}

// prefixes reads CIDRs as Kubernetes does, and leaves out any that it would refuse.
func prefixes(texts []string) (all []netip.Prefix) {
	for _, text := range texts {
		_, parsed, err := netutils.ParseCIDRSloppy(strings.TrimSpace(text))
		if err != nil {
			continue
		}
		// String writes an IPv4-mapped network as IPv4, with the IPv4 prefix length.
		if prefix, err := netip.ParsePrefix(parsed.String()); err == nil {
			all = append(all, prefix)
		}
	}
	return all
}

// These are the values of the hosts argument of pool.ParseSpan and pool.ParseChoices.
const (
	hostsOnly = true
	wholeCIDR = false
)
