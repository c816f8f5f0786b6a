package wire

import (
	"encoding/binary"
	"math/bits"
)

// Strings are scanned eight bytes at a time. In Go's Wasm each iteration of a loop
// goes through a jump table, and each call saves and restores the stack, so the
// iterations and the calls are most of a guest's time.
const (
	wordSize = 8
	ones     = 0x0101010101010101
	highs    = 0x8080808080808080
)

func wordAt(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+wordSize])) }

// marks sets the high bit of the first byte of w that is a quote, a backslash or
// a control character, and of none before it. The bits after it mean nothing.
func marks(w uint64) uint64 {
	// The exclusive or with 2 turns a quote into a space, and a space into a quote.
	return (((w ^ (2 * ones)) - '!'*ones) | ((w ^ ('\\' * ones)) - ones)) &^ w & highs
}

func firstMark(marks uint64) int { return bits.TrailingZeros64(marks) >> 3 }
