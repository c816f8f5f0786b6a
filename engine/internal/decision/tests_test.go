package decision_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

func TestAModulesTestsAreLimitedInAll(t *testing.T) {
	// Each case would pass, by failing when its own time is over.
	src := sourceOf(t, "p.wasm", wasmOf(wasmtest.Guest{Decide: wasmtest.Forever("")}), "tests.yaml", strings.Repeat("- error: true\n", 3))
	m := load(t, newLoader(t, patient), "m", src)
	defer m.Close()
	cases, err := m.TestsWithin(t.Context(), src, time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	results := slices.Collect(cases)
	if len(results) != 1 || !decision.Transient(results[0].Err) {
		t.Fatalf("got %v", results)
	}
	wantError(t, results[0].Err, "m/tests.yaml:1:", "all together may take 1ms")
}
