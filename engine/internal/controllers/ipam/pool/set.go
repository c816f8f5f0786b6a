package pool

import "math/bits"

// Set is the Numbers that are taken, as a sparse bitmap. Each level above the
// first marks the words below that are full, so the next free Number is found in
// a few steps however full the range is. The zero Set is empty.
type Set struct{ levels []map[Number]uint64 }

func (n Number) word() (Number, uint64) { return Number{n.hi >> 6, n.lo>>6 | n.hi<<58}, n.lo & 63 }
func (n Number) bit(i uint64) Number    { return Number{n.hi<<6 | n.lo>>58, n.lo<<6 | i} }

func (s *Set) at(level int, word Number) uint64 {
	if level == len(s.levels) {
		return 0
	}
	return s.levels[level][word]
}

// Has reports whether n is taken.
func (s *Set) Has(n Number) bool {
	word, i := n.word()
	return s.at(0, word)&(1<<i) != 0
}

// Add marks n as taken.
func (s *Set) Add(n Number) {
	for level, full := 0, true; full; level++ {
		if level == len(s.levels) {
			s.levels = append(s.levels, map[Number]uint64{})
		}
		word, i := n.word()
		s.levels[level][word] |= 1 << i
		n, full = word, s.levels[level][word] == 1<<64-1
	}
}

// Remove marks n as free.
func (s *Set) Remove(n Number) {
	for _, words := range s.levels {
		word, i := n.word()
		if words[word] &^= 1 << i; words[word] == 0 {
			delete(words, word)
		}
		n = word
	}
}

// free returns the nearest free Number from n on, upwards or downwards.
func (s *Set) free(level int, n Number, down bool) (Number, bool) {
	word, i := n.word()
	open, beyond, edge := ^s.at(level, word), word.next(), uint64(0)
	if down {
		if open &= 2<<i - 1; open != 0 {
			return word.bit(uint64(63 - bits.LeadingZeros64(open))), true
		} else if word == (Number{}) {
			return n, false
		}
		beyond, edge = word.previous(), 63
	} else if open &= (1<<64 - 1) << i; open != 0 {
		return word.bit(uint64(bits.TrailingZeros64(open))), true
	}
	beyond, ok := s.free(level+1, beyond, down)
	if !ok || (!down && beyond.bit(0).less(n)) {
		return n, false // past either end of all Numbers
	}
	return s.free(level, beyond.bit(edge), down)
}
