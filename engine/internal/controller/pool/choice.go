package pool

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/trimtab/trimtab/sdk"
)

// These are the ways to pick from a range.
const (
	Lowest  = "lowest"
	Highest = "highest"
	Random  = "random"
	Sticky  = "sticky"
)

// Choice is one of a module's ranges.
type Choice struct {
	Span
	Pick string
	From *Number
}

// ParseChoices reads the ranges of one family. Its errors name the range. It
// refuses one that lies wholly outside bounds.
func ParseChoices(ranges []sdk.Range, family Family, hosts bool, bounds Spans, boundsName string) (choices []Choice, err error) {
	for _, r := range ranges {
		c, f, err := parseChoice(r, hosts)
		switch {
		case err != nil:
		case (f == Ports) != (family == Ports):
			wanted := "addresses"
			if family == Ports {
				wanted = "ports"
			}
			err = fmt.Errorf("it is not a range of %s", wanted)
		case f != family:
			continue
		case len(bounds.Within(c.Span)) == 0:
			err = fmt.Errorf("it is outside %s", boundsName)
		}
		if err != nil {
			return nil, fmt.Errorf("range %q: %w", r.Range, err)
		}
		choices = append(choices, c)
	}
	return choices, nil
}

func parseChoice(r sdk.Range, hosts bool) (c Choice, f Family, err error) {
	if c.Span, f, err = ParseSpan(r.Range, hosts); err != nil {
		return c, f, err
	}

	c.Pick = Random
	if r.Pick != nil {
		c.Pick = *r.Pick
		if !slices.Contains([]string{Lowest, Highest, Random, Sticky}, c.Pick) {
			return c, f, fmt.Errorf("pick is %q; want lowest, highest, random or sticky", c.Pick)
		}
	}

	if r.From != nil {
		whole, _, _ := ParseSpan(r.Range, WholeCIDR)
		from, other, err := ParseNumber(*r.From)
		c.From = &from
		if err != nil || other != f || !whole.Has(from) {
			return c, f, fmt.Errorf("from is %q, which is not in it", *r.From)
		}
	}
	return c, f, nil
}

// Describe puts choices in words, for diff and explain.
func Describe(choices []Choice, family Family) string {
	var texts []string
	for _, c := range choices {
		how := c.Pick
		if c.From != nil {
			how = "from " + c.From.Text(family)
		}
		texts = append(texts, c.First.Text(family)+"-"+c.Last.Text(family)+" "+how)
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}

// start returns where the scan begins. Do not change the hash: Sticky picks in existing clusters depend on it.
func (c Choice) start(allowed Spans, key string) Number {
	over := Span{allowed[0].First, allowed[len(allowed)-1].Last}
	seed := rand.Uint64()
	switch {
	case c.From != nil:
		return *c.From
	case c.Pick == Lowest:
		return c.First
	case c.Pick == Highest:
		return c.Last
	case c.Pick == Sticky && key != "":
		sum := sha256.Sum256([]byte(key))
		over = c.Span
		seed = binary.BigEndian.Uint64(sum[:])
	}

	width := over.Last.minus(over.First)
	if width.hi != 0 {
		// Vary the high half too. Otherwise every node range of a large IPv6 cluster would have the same prefix.
		return over.First.plus(Number{seed % width.hi, seed})
	} else if width.lo != 1<<64-1 {
		seed %= width.lo + 1
	}
	return over.First.plus(Number{lo: seed})
}

// scan calls find on the allowed parts of the range until it succeeds. It begins at the start position, and wraps round.
func (c Choice) scan(allowed Spans, key string, find func(s Span, down bool) (Number, bool)) (Number, bool) {
	allowed = allowed.Within(c.Span)
	if len(allowed) == 0 {
		return Number{}, false
	}

	start := c.start(allowed, key)
	down := c.Pick == Highest
	order := append(allowed.Within(Span{start, c.Last}), allowed...)
	if down {
		order = slices.Concat(allowed, allowed.Within(Span{c.First, start}))
		slices.Reverse(order)
	}
	for _, s := range order {
		if n, ok := find(s, down); ok {
			return n, true
		}
	}
	return Number{}, false
}

// One returns a Number that is allowed, and neither taken nor skipped. key is for Sticky.
func (c Choice) One(allowed Spans, key string, taken *Set, skip func(Number) bool) (Number, bool) {
	return c.scan(allowed, key, func(s Span, down bool) (Number, bool) {
		n, end, step := s.First, s.Last, Number.next
		if down {
			n, end, step = s.Last, s.First, Number.previous
		}
		for ; ; n = step(n) {
			var ok bool
			n, ok = taken.free(0, n, down)
			switch {
			case !ok || !s.Has(n):
				return n, false
			case !skip(n):
				return n, true
			case n == end:
				return n, false
			}
		}
	})
}

// Block returns the first Number of an aligned block of 2^size that is wholly allowed.
func (c Choice) Block(allowed Spans, key string, size int) (Number, bool) {
	mask := lowBits(size)
	return c.scan(allowed, key, func(s Span, down bool) (Number, bool) {
		first := s.First.plus(mask).without(mask)
		if down {
			first = s.Last.minus(mask).without(mask)
		}
		return first, s.Has(first) && s.Has(first.plus(mask))
	})
}
