package wasm

import (
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/resident"
)

// BenchmarkRunaway reports the longest that each runaway ran under the default
// timeout, and the most memory that the whole process held meanwhile.
func BenchmarkRunaway(b *testing.B) {
	r := newRuntime(b, Config{Timeout: 250 * time.Millisecond})
	for _, c := range runaways() {
		b.Run(c.name, func(b *testing.B) { measureRunaway(b, start(b, r, c.guest.Binary()), "") })
	}
	unruly := start(b, r, buildGo(b, "unruly"))
	for _, name := range []claim{"loop", "sleep", "branch", "recurse", "hoard"} {
		b.Run("Go "+string(name), func(b *testing.B) { measureRunaway(b, unruly, name) })
	}
}

func measureRunaway(b *testing.B, program guest.Program, in claim) {
	resident.Runaway(b, func() error {
		_, err := program.Decide(b.Context(), in)
		return err
	})
}
