// Package pool is the arithmetic of allocating addresses, ports and ranges. It
// has no client. Its memory use depends on what is allocated, not on the size of the ranges.
package pool

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strconv"
)

// Family is a kind of thing to allocate.
type Family string

// These are the families. IPv4 and IPv6 are spelled as in Kubernetes.
const (
	IPv4  Family = "IPv4"
	IPv6  Family = "IPv6"
	Ports Family = "port"
)

// FamilyOf returns IPv4 or IPv6.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Bits is the length of an address.
func (f Family) Bits() int {
	if f == IPv4 {
		return 32
	}
	return 128
}

// Number is an address or a port, within its family.
type Number struct{ hi, lo uint64 }

// Port returns a port's Number.
func Port(port int32) Number { return Number{lo: uint64(uint32(port))} }

// Address returns an address's Number.
func Address(addr netip.Addr) Number {
	b := addr.As16()
	if addr.Is4() {
		return Number{lo: uint64(binary.BigEndian.Uint32(b[12:]))}
	}
	return Number{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

// Port is the inverse of the function Port.
func (n Number) Port() int32 { return int32(n.lo) }

// Addr is the inverse of Address.
func (n Number) Addr(f Family) netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], n.hi)
	binary.BigEndian.PutUint64(b[8:], n.lo)
	if f == IPv4 {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return netip.AddrFrom16(b)
}

// Text writes a Number as its family is written.
func (n Number) Text(f Family) string {
	if f == Ports {
		return strconv.FormatUint(n.lo, 10)
	}
	return n.Addr(f).String()
}

func (n Number) compare(m Number) int {
	return cmp.Or(cmp.Compare(n.hi, m.hi), cmp.Compare(n.lo, m.lo))
}
func (n Number) less(m Number) bool { return n.hi < m.hi || (n.hi == m.hi && n.lo < m.lo) }

// plus and minus wrap round.
func (n Number) plus(m Number) Number {
	lo, carry := bits.Add64(n.lo, m.lo, 0)
	return Number{n.hi + m.hi + carry, lo}
}

func (n Number) minus(m Number) Number {
	lo, borrow := bits.Sub64(n.lo, m.lo, 0)
	return Number{n.hi - m.hi - borrow, lo}
}

func (n Number) next() Number     { return n.plus(Number{lo: 1}) }
func (n Number) previous() Number { return n.minus(Number{lo: 1}) }

// lowBits is the Number whose last count bits are set.
func lowBits(count int) Number {
	if count >= 64 {
		return Number{1<<(count-64) - 1, 1<<64 - 1}
	}
	return Number{lo: 1<<count - 1}
}

func (n Number) without(mask Number) Number { return Number{n.hi &^ mask.hi, n.lo &^ mask.lo} }
