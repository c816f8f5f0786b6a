package fuel

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// uncounted has no data count, as Go's modules have none.
func uncounted(data []string) []byte {
	return bytes.Replace(w.Module{Pages: 1, Data: data}.Binary(), []byte("\x0c"+w.Sized(w.U(len(data)))), nil, 1)
}

func TestJoinedDataSegmentsFillMemoryTheSame(t *testing.T) {
	h := newHost(t, wazero.NewRuntimeConfigInterpreter())
	for seed := range uint64(300) {
		random, address := rand.New(rand.NewPCG(seed, 0)), 100
		var data []string
		for i := range 12 {
			content := strings.Repeat(string(rune('a'+i)), random.IntN(20))
			address = max(0, address+random.IntN(80)-25)
			segment := w.DataAt(address, content)
			switch random.IntN(30) {
			case 0:
				segment = "\x01" + w.Sized(content)
			case 1:
				segment = "\x02\x00" + segment[1:]
			}
			data, address = append(data, segment), address+len(content)
		}
		want, _ := h.start(t, uncounted(data)).Memory().Read(0, 2000)
		if got, _ := h.start(t, rewritten(t, uncounted(data))).Memory().Read(0, 2000); !bytes.Equal(got, want) {
			t.Fatalf("seed %d: got %q, want %q", seed, got, want)
		}
	}
}

func TestDataSegmentsAreJoinedUnlessCodeMayCountThem(t *testing.T) {
	data, joined := []string{w.DataAt(8, "one"), w.DataAt(13, "two")}, []byte("one\x00\x00two")
	if !bytes.Contains(rewritten(t, uncounted(data)), joined) {
		t.Error("they were not joined")
	}
	if bytes.Contains(rewritten(t, w.Module{Pages: 1, Data: data}.Binary()), joined) {
		t.Error("they were joined, though there is a data count")
	}
}
