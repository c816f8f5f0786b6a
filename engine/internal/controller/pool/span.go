package pool

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	netutils "k8s.io/utils/net"
)

// Span is the Numbers from First to Last.
type Span struct{ First, Last Number }

// Has reports whether n is in the Span.
func (s Span) Has(n Number) bool { return !n.less(s.First) && !s.Last.less(n) }

// End is the first Number after the Span.
func (s Span) End() Number { return s.Last.next() }

// Size returns how many Numbers the Span has. It is approximate above 2^53.
func (s Span) Size() float64 {
	width := s.Last.minus(s.First)
	return float64(width.hi)*(1<<64) + float64(width.lo) + 1
}

// Whole returns all the addresses of a prefix.
func Whole(prefix netip.Prefix) Span {
	first := Address(prefix.Masked().Addr())
	return Span{first, first.plus(lowBits(prefix.Addr().BitLen() - prefix.Bits()))}
}

// Hosts returns the addresses of a prefix that a Service can have, and whether there are any.
func Hosts(prefix netip.Prefix) (Span, bool) {
	s := Whole(prefix)
	spare := prefix.Addr().BitLen() - prefix.Bits()
	s.First = s.First.next() // Skip the network address.
	if prefix.Addr().Is4() {
		s.Last = s.Last.previous() // Skip the broadcast address.
		spare--
	}
	return s, spare > 0
}

// Prefixes reads CIDRs as Kubernetes does, and leaves out any that it would refuse.
func Prefixes(texts []string) (all []netip.Prefix) {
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

// ParseNumber reads an address or a port.
func ParseNumber(text string) (Number, Family, error) {
	text = strings.TrimSpace(text)
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return Number{lo: port}, Ports, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() != "" || addr.Is4In6() {
		return Number{}, "", fmt.Errorf("%q is neither an address nor a port", text)
	}
	return Address(addr), FamilyOf(addr), nil
}

// These are the values of the hosts argument of ParseSpan and ParseChoices.
const (
	HostsOnly = true
	WholeCIDR = false
)

// ParseSpan reads a CIDR, "a-b" or one Number. If hosts is true, a CIDR means only its Hosts.
func ParseSpan(text string, hosts bool) (s Span, f Family, err error) {
	if strings.Contains(text, "/") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		switch {
		case err != nil || prefix.Addr().Is4In6():
			return s, f, errors.New("it is not a CIDR")
		case prefix != prefix.Masked():
			return s, f, fmt.Errorf("it does not begin at its network's address; did you mean %s?", prefix.Masked())
		case !hosts:
			return Whole(prefix), FamilyOf(prefix.Addr()), nil
		}
		if s, ok := Hosts(prefix); ok {
			return s, FamilyOf(prefix.Addr()), nil
		}
		return s, f, errors.New("it has no address but those that a CIDR leaves out; write the addresses themselves")
	}

	first, last, isPair := strings.Cut(text, "-")
	s.First, f, err = ParseNumber(first)
	if err != nil || !isPair {
		return Span{s.First, s.First}, f, err
	}
	var other Family
	s.Last, other, err = ParseNumber(last)
	switch {
	case err != nil:
	case other != f:
		err = errors.New("its ends are of different kinds")
	case s.Last.less(s.First):
		err = errors.New("it is reversed")
	}
	return s, f, err
}

// Spans are sorted, and do not overlap.
type Spans []Span

// Union merges any spans.
func Union(spans ...Span) (all Spans) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return a.First.compare(b.First) }) {
		if n := len(all) - 1; n < 0 || (all[n].Last.less(s.First) && all[n].Last.next() != s.First) {
			all = append(all, s)
		} else if all[n].Last.less(s.Last) {
			all[n].Last = s.Last
		}
	}
	return all
}

// Has reports whether n is in any of them.
func (all Spans) Has(n Number) bool {
	return slices.ContainsFunc(all, func(s Span) bool { return s.Has(n) })
}

// Within returns the parts that are inside bounds.
func (all Spans) Within(bounds Span) (inside Spans) {
	for _, s := range all {
		if s.First.less(bounds.First) {
			s.First = bounds.First
		}
		if bounds.Last.less(s.Last) {
			s.Last = bounds.Last
		}
		if !s.Last.less(s.First) {
			inside = append(inside, s)
		}
	}
	return inside
}

// Without returns the parts that are in none of holes.
func (all Spans) Without(holes Spans) (left Spans) {
	for _, s := range all {
		open := true
		for _, hole := range holes.Within(s) {
			if s.First.less(hole.First) {
				left = append(left, Span{s.First, hole.First.previous()})
			}
			s.First = hole.Last.next()
			open = hole.Last != s.Last
		}
		if open {
			left = append(left, s)
		}
	}
	return left
}

// After returns the Span without its first n Numbers. n must be less than its size.
func (s Span) After(n uint64) Span { return Span{s.First.plus(Number{lo: n}), s.Last} }

// Everything is a bound that excludes no number of any family.
func Everything() Spans { return Spans{Whole(netip.PrefixFrom(netip.IPv6Unspecified(), 0))} }
