package pool

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/sdk"
)

func none(Number) bool { return false }

func TestPicksAgreeWithAPlainSet(t *testing.T) {
	const size = 9000
	// At both ends of all Numbers, and across the middle of one.
	for seed, base := range []Number{{}, {lo: 1<<64 - 4000}, {1<<64 - 1, 1<<64 - size}, Address(netip.MustParseAddr("10.96.0.7"))} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		at := func(i int) Number { return base.plus(Number{lo: uint64(i)}) }
		span := func() (int, int) {
			a := random.IntN(size)
			return a, min(size-1, a+random.IntN([]int{3, 200, size}[random.IntN(3)]))
		}
		var set Set
		var taken [size]bool
		for range 1500 {
			a, b := span()
			for fill := random.IntN(4) > 0; a <= b && (fill || random.IntN(9) > 0); a++ {
				if taken[a] = fill; fill {
					set.Add(at(a))
				} else {
					set.Remove(at(a))
				}
			}
			first, last := span()
			holeFirst, holeLast := span()
			from, skipped := first+random.IntN(last-first+1), random.IntN(size)
			c := Choice{Span: Span{at(first), at(last)}, Pick: []string{Lowest, Highest}[random.IntN(2)], From: new(at(from))}
			want := firstFree(c.Pick, first, last, from, func(i int) bool {
				return !taken[i] && i != skipped && (i < holeFirst || i > holeLast)
			})
			allowed := Union(Span{at(0), at(size / 2)}, Span{at(size / 3), at(size - 1)}).Without(Spans{{at(holeFirst), at(holeLast)}})
			got, ok := c.One(allowed, "", &set, func(n Number) bool { return n == at(skipped) })
			if ok != (want >= 0) || (ok && got != at(want)) || set.Has(at(from)) != taken[from] {
				t.Fatalf("seed %d: %+v gives %v, %t; want offset %d", seed, c, got, ok, want)
			}
		}
		for i := range size {
			set.Remove(at(i))
		}
		for _, words := range set.levels {
			if len(words) > 0 {
				t.Errorf("seed %d: an empty set holds %d words", seed, len(words))
			}
		}
	}
}

// firstFree tries each offset in turn, and returns -1 if none is free.
func firstFree(pick string, first, last, from int, free func(int) bool) int {
	width := last - first + 1
	for step := range width {
		i := first + (from-first+step)%width
		if pick == Highest {
			i = first + (from-first-step+width)%width
		}
		if free(i) {
			return i
		}
	}
	return -1
}

func TestBlocksOfMixedSizesAreAlignedAndFillTheRange(t *testing.T) {
	for seed, cidr := range []string{"10.244.0.0/16", "fd00::/48", "0.0.0.0/16"} {
		random, cluster := rand.New(rand.NewPCG(uint64(seed), 0)), netip.MustParsePrefix(cidr)
		var given []netip.Prefix
		free := Spans{Whole(cluster)}
		for len(free) > 0 {
			bits := cluster.Bits() + []int{4, 7}[random.IntN(2)]
			c := Choice{Span: Whole(cluster), Pick: []string{Lowest, Highest, Random, Sticky}[random.IntN(4)]}
			first, ok := c.Block(free, "key", cluster.Addr().BitLen()-bits)
			if !ok && bits == cluster.Bits()+7 {
				t.Fatalf("%s: no small block in %v", cidr, free)
			} else if !ok {
				continue
			}
			block := netip.PrefixFrom(first.Addr(FamilyOf(cluster.Addr())), bits)
			if block != block.Masked() || !cluster.Contains(block.Addr()) || slices.ContainsFunc(given, block.Overlaps) {
				t.Fatalf("%s: got %s after %v", cidr, block, given)
			}
			given, free = append(given, block), free.Without(Spans{Whole(block)})
		}
	}
}

func TestABadRangeIsNamed(t *testing.T) {
	bounds := Spans{Whole(netip.MustParsePrefix("10.96.0.0/16"))}
	for want, r := range map[string]sdk.Range{
		"not a CIDR": {Range: "10.96.0.0/33"}, "did you mean 10.96.8.0/24?": {Range: "10.96.8.1/24"}, "reversed": {Range: "10.96.0.9-10.96.0.1"},
		"neither an address": {Range: "10.96.0"}, "different kinds": {Range: "10.96.0.1-9"}, "outside the bounds": {Range: "10.97.0.0/24"},
		"not a range of addresses": {Range: "80"}, "write the addresses": {Range: "10.96.0.5/32"},
		"want lowest": {Range: "10.96.0.5", Pick: new("first")}, "not in it": {Range: "10.96.0.0/24", From: new("10.96.1.1")},
	} {
		if _, err := ParseChoices([]sdk.Range{r}, IPv4, true, bounds, "the bounds"); err == nil ||
			!strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), r.Range) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestStickyStaysWhereItIs(t *testing.T) {
	hosts, _ := Hosts(netip.MustParsePrefix("10.96.8.0/24"))
	// The first 8 bytes of SHA-256("shop/web"), modulo 254, are 128.
	if got, _ := (Choice{Span: hosts, Pick: Sticky}).One(Spans{hosts}, "shop/web", &Set{}, none); got.Text(IPv4) != "10.96.8.129" {
		t.Error(got.Text(IPv4))
	}
}

// BenchmarkPick reads a range and picks at random in it.
func BenchmarkPick(b *testing.B) {
	for cidr, taken := range map[string]int{"10.96.0.0/24": 0, "10.96.0.0/12": 1 << 20, "fd00::/64": 1 << 16} {
		b.Run(strings.ReplaceAll(cidr, "/", "_"), func(b *testing.B) {
			prefix, set := netip.MustParsePrefix(cidr), &Set{}
			bounds := Spans{Whole(prefix)}
			for i := range taken {
				if rand.IntN(100) > 0 {
					set.Add(bounds[0].First.plus(Number{lo: uint64(i)}))
				}
			}
			for b.Loop() {
				choices, _ := ParseChoices([]sdk.Range{{Range: cidr}}, FamilyOf(prefix.Addr()), true, bounds, "")
				if _, ok := choices[0].One(bounds, "", set, none); !ok {
					b.Fatal("full")
				}
			}
		})
	}
}
