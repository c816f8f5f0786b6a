package points

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/trimtab/trimtab/internal/wire"
	"github.com/trimtab/trimtab/internal/wire/wiretest"
)

// codec is the reader and the writer of one type.
type codec struct {
	sample []byte
	// rewrite reads a text, and writes what it read.
	rewrite func(text []byte, mode wire.Mode) ([]byte, error)
}

func codecOf[T any](read func(*wire.Reader) T, write func([]byte, T) []byte) codec {
	return codec{write(nil, wiretest.Random[T](rand.New(rand.NewPCG(1, 2)))), func(text []byte, mode wire.Mode) ([]byte, error) {
		r := wire.NewReader(string(text), mode)
		value := read(r)
		return write(nil, value), r.End()
	}}
}

// FuzzGeneratedCodecs checks that what a strict reader takes is JSON, means the
// same in the other modes, and survives being written and read again.
func FuzzGeneratedCodecs(f *testing.F) {
	var codecs []codec
	for _, point := range everyPoint() {
		codecs = append(codecs, point.codecs...)
	}
	for i, c := range codecs {
		f.Add(uint8(i), c.sample)
	}
	f.Fuzz(func(t *testing.T, which uint8, text []byte) {
		c := codecs[int(which)%len(codecs)]
		written, err := c.rewrite(text, wire.Strict)
		if err != nil {
			return
		}
		if !json.Valid(text) || !json.Valid(written) {
			t.Fatalf("%q was taken and written as %q, and one of them is not JSON", text, written)
		}
		for mode, from := range map[wire.Mode][]byte{wire.Strict: written, wire.Tolerant: text, wire.Handwritten: text} {
			if again, err := c.rewrite(from, mode); err != nil || !bytes.Equal(again, written) {
				t.Fatalf("in mode %d, %s gives %s, %v; want %s", mode, from, again, err, written)
			}
		}
	})
}
