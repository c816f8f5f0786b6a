package decision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

const spinning = `answer := {"parameters": {"by": "spin"}} if { some i in numbers.range(1, 3000); some j in numbers.range(1, 3000); ` +
	`some k in numbers.range(1, 3000); i + j + k < 0 }`

func ruled(t testing.TB, loader *decision.Loader, name, rule, options string) *decision.Module {
	return load(t, loader, name, sourceOf(t, "policy.rego", "package storage.provision\n"+rule, "module.yaml", options))
}

func TestAShadowIsComparedAndDecidesNothing(t *testing.T) {
	by := func(name string) string { return `answer := {"parameters": {"by": "` + name + `"}}` }
	for name, c := range map[string]struct {
		rule, options string
		want          []decision.Change
		failed        int64
	}{
		"behind the active one":      {by("new"), "", nil, 0},
		"ahead of it":                {by("new"), "priority: 1", []decision.Change{{Field: "by", Old: "old", New: "new"}}, 0},
		"in its place":               {by("new"), "replaces: m", []decision.Change{{Field: "by", Old: "old", New: "new"}}, 0},
		"in its place, and the same": {by("old"), "replaces: m", nil, 0},
		"denying": {`answer := {"deny": "no"}`, "",
			[]decision.Change{{Field: "outcome", Old: "decided", New: "denied: no"}}, 0},
		"failing under hold": {`answer := {"error": "no"}`, "", []decision.Change{{Field: "outcome", Old: "decided", New: "held"}}, 1},
		"failing under skip": {`answer := {"error": "no"}`, "onError: skip", nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			loader, trials, calls := newLoader(t, patient), make(chan decision.Trial), 0
			chain := newChain(t, func(decision.Record) { calls++ })
			chain.OnComparison(func(trial decision.Trial) { trials <- trial })
			chain.Swap("m", ruled(t, loader, "m", by("old"), ""))
			generation := chain.Generation()
			chain.OnChange(func() {
				if chain.Generation() != generation {
					t.Error("a shadow passed for an active module")
				}
			})
			chain.Swap("s", ruled(t, loader, "s", c.rule, "mode: shadow\n"+c.options))
			// The second comparison shows that the first has been counted.
			for range 2 {
				if decided, err := chain.ask(t, goldClaim()); err != nil ||
					decided.Answer.Parameters["by"] != "old" || decided.Denial != "" || decided.Skipped {
					t.Fatalf("got %+v, %v", decided, err)
				}
				if diff := cmp.Diff(c.want, (<-trials).Changes()); diff != "" {
					t.Error(diff)
				}
			}
			if got := chain.Tallies()["s"]; got.Differed != got.Compared*int64(len(c.want)) ||
				got.Failed != got.Compared*c.failed || got.Compared == 0 || calls != 2 {
				t.Errorf("counted %+v, and %d active calls", got, calls)
			}
		})
	}
}

func TestAShadowThatNeverAnswersHoldsNothingUp(t *testing.T) {
	loader := newLoader(t, time.Hour)
	chain := newChain(t, unobserved)
	// It is Wasm, because closing the chain ends such a call at once. One in Rego would run until its timeout.
	forever := sourceOf(t, "p.wasm", wasmOf(wasmtest.Guest{Decide: wasmtest.Forever("")}), "module.yaml", "mode: shadow")
	chain.Swap("s", load(t, loader, "s", forever))
	in := goldClaim()
	for i := range 60_000 {
		if _, err := chain.Decide(t.Context(), question(fmt.Sprint(i), in, unguarded)); err != nil {
			t.Fatal(err)
		}
	}
	if got := chain.Tallies()["s"]; got.Dropped < 9_999 || got.Compared != 0 || chain.Active() {
		t.Errorf("counted %+v", got)
	}
}

func TestShadowsShareASmallerMemoryOfTheirOwn(t *testing.T) {
	loader, large := newLoader(t, patient), wasmtest.Guest{}.Module()
	large.Pages = 50 << 20 >> 16
	hold := func(options string, n int) int64 {
		for range n {
			t.Cleanup(load(t, loader, "m", sourceOf(t, "plugin.wasm", string(large.Binary()), "module.yaml", options)).Close)
		}
		return loader.WasmMemory() >> 20
	}
	if active, both := hold("", 3), hold("mode: shadow", 3); active != 150 || both != 250 {
		t.Errorf("three active modules hold %d MiB, and with three shadows %d", active, both)
	}
}

// BenchmarkSpinningShadow has both cores decide, with and without the shadow in turns.
func BenchmarkSpinningShadow(b *testing.B) {
	loader := newLoader(b, decision.DefaultTimeout)
	chain := newChain(b, unobserved)
	chain.Swap("m", load(b, loader, "m", readFolder(b, "testdata/small-rego")))
	rate := func() float64 {
		const period = 10 * time.Second
		counts, end := make(chan int), time.Now().Add(period)
		for range 2 {
			go func() {
				n := 0
				for in := goldClaim(); time.Now().Before(end); n++ {
					_, _ = chain.ask(b, in)
				}
				counts <- n
			}()
		}
		return float64(<-counts + <-counts)
	}
	var without, with float64
	for range 3 {
		without += rate()
		chain.Swap("s", ruled(b, loader, "s", spinning, "mode: shadow"))
		with += rate()
		chain.Swap("s", nil)
	}
	b.ReportMetric(without/with, "slowdown")
}
