package decision_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/resident"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// reloadUnderLoad swaps in revision(0), revision(1) and so on while four
// callers decide. Every answer must be the one that its revision gives.
func reloadUnderLoad(
	t testing.TB, loader *decision.Loader, reloads int, revision func(i int) (src *artifact.Source, volumeType string),
) (decided int64) {
	c := newChain(t, unobserved)
	defer c.Close()
	var types sync.Map
	swap := func(i int) {
		src, volumeType := revision(i)
		types.Store(src.Revision, volumeType)
		c.Swap("m", load(t, loader, "m", src))
	}
	swap(0)
	var count atomic.Int64
	var over atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer over.Store(true)
	progress := make(chan struct{})
	for range 4 {
		callers.Go(func() {
			for in := goldClaim(); !over.Load(); count.Add(1) {
				d, err := c.ask(t, in)
				if err != nil || len(d.By) != 1 {
					t.Errorf("got %+v, %v", d, err)
				} else if want, _ := types.Load(d.By[0].Revision); d.Answer.Parameters["type"] != want {
					t.Errorf("revision %v gave %+v", want, d.Answer)
				}
				select {
				case progress <- struct{}{}:
				default:
					runtime.Gosched() // leave the loader its share of a small machine
				}
			}
		})
	}
	for i := 1; i <= reloads && !t.Failed(); i++ {
		swap(i)
		for range 8 {
			<-progress
		}
	}
	return count.Load()
}

func TestSwapsUnderLoad(t *testing.T) {
	t.Parallel()
	loader := newLoader(t, patient)
	reloadUnderLoad(t, loader, 60, func(i int) (*artifact.Source, string) {
		volumeType := string("ABACAA"[i%6])
		text := `{"parameters": {"type": "` + volumeType + `"}}`
		if volumeType == "C" {
			return sourceOf(t, "p.rego", header+"answer := "+text), volumeType
		}
		return sourceOf(t, "p.wasm", wasmOf(wasmtest.Guest{Answer: text})), volumeType
	})
	if left := loader.WasmMemory(); left != 0 {
		t.Errorf("%d bytes are still in use", left)
	}
}

// decideMany asks one instance n times. It calls sample after a fifth of that, and at the end.
func decideMany(t testing.TB, loader *decision.Loader, src *artifact.Source, n int, sample func(when string)) {
	var early int64
	c, in := newChain(t, unobserved), goldClaim()
	defer c.Close()
	c.Swap("m", load(t, loader, "m", src))
	for i := range n {
		if d, err := c.ask(t, in); err != nil || len(d.By) != 1 {
			t.Fatalf("decision %d: got %+v, %v", i, d, err)
		}
		if i == n/5 {
			early = loader.WasmMemory()
			sample("early")
		}
	}
	sample("late")
	if late := loader.WasmMemory(); late > early+4<<20 {
		t.Errorf("the guest grew from %d to %d KiB", early>>10, late>>10)
	}
}

// A Go guest whose collector never finishes dies within these calls.
func TestAPooledGoGuestDoesNotGrow(t *testing.T) {
	t.Parallel()
	decideMany(t, newLoader(t, patient), readFolder(t, "testdata/small-go"), 30_000, func(string) {})
}

func BenchmarkSoak(b *testing.B) {
	src := readFolder(b, "testdata/small-go")
	b.Run("a million decisions", func(b *testing.B) {
		loader := newLoader(b, decision.DefaultTimeout)
		for b.Loop() {
			decideMany(b, loader, src, 1_000_000, func(when string) {
				b.ReportMetric(resident.Settled(b), "host-MiB-"+when)
				b.ReportMetric(float64(loader.WasmMemory())/(1<<20), "guest-MiB-"+when)
			})
		}
	})
	b.Run("50 reloads", func(b *testing.B) {
		_, binary := src.Wasm()
		for b.Loop() {
			decided := reloadUnderLoad(b, newLoader(b, decision.DefaultTimeout), 51, func(i int) (*artifact.Source, string) {
				switch i {
				case 11:
					b.ReportMetric(resident.Settled(b), "host-MiB-early")
				case 51:
					b.ReportMetric(resident.Settled(b), "host-MiB-late")
				}
				// Editing the default type in place makes each revision a new binary to compile.
				volumeType := fmt.Sprintf("type-%04d", i)
				return sourceOf(b, "p.wasm", strings.ReplaceAll(string(binary), "very-fast", volumeType)), volumeType
			})
			b.ReportMetric(float64(decided), "decisions")
		}
	})
}
