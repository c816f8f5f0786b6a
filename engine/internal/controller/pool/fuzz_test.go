package pool

import (
	"math/big"
	"net/netip"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/sdk"
)

func (n Number) big() *big.Int {
	return new(big.Int).SetBytes(n.Addr(IPv6).AsSlice())
}

// FuzzRanges checks a parsed range against net/netip, and what is picked in it against math/big.
func FuzzRanges(f *testing.F) {
	f.Add("10.96.8.0/24", "10.96.8.255", "10.96.8.1-10.96.8.200", uint8(0), uint8(4), true)
	f.Add("::/0", "", "::-8000::", uint8(1), uint8(127), false)
	f.Add("ffff:ffff:ffff:ffff::/64", "", "ffff:ffff:ffff:ffff::/65", uint8(2), uint8(63), true)
	f.Add(" 30000 - 30009", "30004", "30000-30009", uint8(3), uint8(0), false)
	f.Add("0.0.0.0-255.255.255.255", "0.0.0.0", "0.0.0.0", uint8(1), uint8(32), false)
	f.Fuzz(func(t *testing.T, text, from, hole string, pick, size uint8, hosts bool) {
		r := sdk.Range{Range: text, Pick: &[]string{Lowest, Highest, Random, Sticky}[pick%4]}
		if from != "" {
			r.From = &from
		}
		c, family, err := parseChoice(r, hosts)
		if err != nil {
			return
		}
		if again, _, err := ParseSpan(c.First.Text(family)+"-"+c.Last.Text(family), hosts); err != nil || again != c.Span {
			t.Fatalf("%v is written and read as %v, %v", c.Span, again, err)
		}
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			first, last := c.First.Addr(family), c.Last.Addr(family)
			if !prefix.Contains(first) || !prefix.Contains(last) || prefix.Contains(first.Prev()) != hosts ||
				prefix.Contains(last.Next()) != (hosts && family == IPv4) {
				t.Fatalf("%s is read as %s to %s", prefix, first, last)
			}
		}
		allowed := Spans{c.Span}
		if span, _, err := ParseSpan(hole, false); err == nil {
			allowed = allowed.Without(Spans{span})
		}
		checkOne(t, c, allowed)
		checkBlock(t, c, allowed, int(size)%(family.Bits()+1))
	})
}

// checkOne picks a few, each new and allowed, unless there are no more.
func checkOne(t *testing.T, c Choice, allowed Spans) {
	var taken Set
	room := 0.0
	for _, s := range allowed {
		room += s.Size()
	}
	for i := range 3 {
		n, ok := c.One(allowed, "key", &taken, none)
		if ok != (float64(i) < room) || (ok && (!allowed.Has(n) || taken.Has(n))) {
			t.Fatalf("pick %d of %v in %v gives %v, %t", i, c, allowed, n, ok)
		}
		taken.Add(n)
	}
}

// checkBlock wants an aligned block that is wholly allowed, whenever there is one.
func checkBlock(t *testing.T, c Choice, allowed Spans, size int) {
	mask := lowBits(size).big()
	first, ok := c.Block(allowed, "key", size)
	var exists, inside bool
	for _, s := range allowed {
		fits := func(start *big.Int) bool {
			return start.Cmp(s.First.big()) >= 0 && new(big.Int).Add(start, mask).Cmp(s.Last.big()) <= 0
		}
		aligned := new(big.Int).Add(s.First.big(), mask)
		exists, inside = exists || fits(aligned.AndNot(aligned, mask)), inside || fits(first.big())
	}
	if ok != exists || (ok && (!inside || mask.And(mask, first.big()).Sign() != 0)) {
		t.Fatalf("a block of 2^%d for %v in %v gives %v, %t", size, c, allowed, first, ok)
	}
}
