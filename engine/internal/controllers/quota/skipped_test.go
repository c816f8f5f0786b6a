package quota

import (
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm"
)

func TestAnObjectIsPricedAgainSoonAfterAModuleWasSkipped(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	loader, err := decision.NewLoader(points.All(), wasm.Config{Timeout: time.Minute, MemoryLimit: decision.DefaultMemoryLimit})
	must(err)
	defer loader.Close()
	src, err := artifact.Read(artifact.Files{"policy.rego": []byte("package quota.usage\nanswer := {\"error\": \"broken\"}")})
	must(err)
	module, err := loader.Load(t.Context(), decision.Request{Name: "m", Source: src, Hooks: guest.Hooks{}})
	must(err)
	set := decision.NewSet(func(decision.Record) {})
	defer set.Close()
	k, store, prices := podCache()
	prices.point = decision.Serve(set, points.QuotaUsage())
	set.Swap("m", module)

	must(store.Add(podNamed("a", "1")))
	now := time.Now()
	l, held := recount(t.Context(), prices, []*kind{k}, nil, now)
	if held != nil || !l.due().Equal(now.Add(30*time.Second)) {
		t.Errorf("it is due again at %v, with the error %v", l.due(), held)
	}
}
