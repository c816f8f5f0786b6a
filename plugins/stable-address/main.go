// Command stable-address is a Wasm module that works a Service's address out
// from its name, so that it is the same in every cluster.
package main

import (
	"errors"
	"hash/fnv"
	"net/netip"

	"github.com/trimtab/trimtab/sdk"
)

func init() { sdk.HandleServiceIP(decide) }

func main() {}

type settings struct{ ranges []netip.Prefix }

func (s *settings) Configure(v sdk.Value) error {
	v.Only("ranges")
	for _, text := range v.Get("ranges").Texts("10.96.128.0/17") {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return err
		}
		if prefix.Addr().Is4In6() {
			return errors.New("settings.ranges has " + text + "; write an IPv4 range as IPv4")
		}
		s.ranges = append(s.ranges, prefix.Masked())
	}
	return nil
}

func decide(in *sdk.ServiceIPInput, s *settings) (*sdk.ServiceIPAnswer, error) {
	if in.Requested != nil || in.Service.Name == "" {
		return nil, nil
	}
	var answer sdk.ServiceIPAnswer
	for _, prefix := range s.ranges {
		if prefix.Addr().Is4() == (in.Family == "IPv4") {
			from := addressOf(in.Service.Name+"."+in.Namespace.Name, prefix)
			answer.Ranges = append(answer.Ranges, sdk.Range{Range: usable(prefix), From: new(from.String())})
		}
	}
	return &answer, nil
}

// usable gives the smallest prefixes as their addresses. A CIDR yields neither its
// first address nor, in IPv4, its last, which would leave nothing of them.
func usable(prefix netip.Prefix) string {
	first := prefix.Addr()
	switch {
	case prefix.IsSingleIP():
		return first.String() + "-" + first.String()
	case first.Is4() && prefix.Bits() == 31:
		return first.String() + "-" + first.Next().String()
	}
	return prefix.String()
}

// addressOf fills the prefix's host bits from a hash. Clusters agree only as
// long as this stays as it is.
func addressOf(name string, prefix netip.Prefix) netip.Addr {
	sum, address := fnv.New128a(), prefix.Addr().AsSlice()
	sum.Write([]byte(name))
	hash := sum.Sum(nil)[16-len(address):]
	for bit := prefix.Bits(); bit < 8*len(address); bit++ {
		address[bit/8] |= hash[bit/8] & (0x80 >> (bit % 8))
	}
	result, _ := netip.AddrFromSlice(address)
	return result
}
