package serviceip

import (
	"net/netip"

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
