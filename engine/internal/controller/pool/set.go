package pool

import "math/bits"

// Set is the Numbers that are taken, as a sparse bitmap. Each level above the
// first marks the words below that are full, so the next free Number is found in
// a few steps however full the range is. The zero Set is empty.
type Set struct{ levels []map[Number]uint64 }

// word returns the index of the 64-bit word that has n, and n's position in that word.
func (n Number) word() (Number, uint64) { return Number{n.hi >> 6, n.lo>>6 | n.hi<<58}, n.lo & 63 }

// bit is the inverse of word: it returns the Number at position i of word n.
func (n Number) bit(i uint64) Number { return Number{n.hi<<6 | n.lo>>58, n.lo<<6 | i} }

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
		full = s.levels[level][word] == 1<<64-1
		n = word
	}
}

// Remove marks n as free.
func (s *Set) Remove(n Number) {
	for _, words := range s.levels {
		word, i := n.word()
		words[word] &^= 1 << i
		if words[word] == 0 {
			delete(words, word)
		}
		n = word
	}
}

// free returns the nearest free Number from n on, upwards or downwards.
//  1. Look in n's own word.
//  2. Ask the level above for the nearest word that is not full.
//  3. Look in that word, from its near edge.
func (s *Set) free(level int, n Number, down bool) (Number, bool) {
	word, i := n.word()
	open := ^s.at(level, word)
	beyond := word.next()
	edge := uint64(0)
	if down {
		open &= 2<<i - 1
		if open != 0 {
			return word.bit(uint64(63 - bits.LeadingZeros64(open))), true
		}
		if word == (Number{}) {
			return n, false
		}
		beyond = word.previous()
		edge = 63
	} else {
		open &= (1<<64 - 1) << i
		if open != 0 {
			return word.bit(uint64(bits.TrailingZeros64(open))), true
		}
	}

	beyond, ok := s.free(level+1, beyond, down)
	if !ok || (!down && beyond.bit(0).less(n)) {
		return n, false // The search went past the first or the last Number.
	}
	return s.free(level, beyond.bit(edge), down)
}
