package quota

import (
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/policy/guest"
	"github.com/trimtab/trimtab/engine/internal/policy/source"
	"github.com/trimtab/trimtab/engine/internal/policy/wasm"
)

func TestAnObjectIsPricedAgainSoonAfterAModuleWasSkipped(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	loader, err := policy.NewLoader(t.Context(), points.All(), wasm.Config{Timeout: time.Minute, MemoryLimit: policy.DefaultMemoryLimit})
	must(err)
	defer loader.Close()
	src, err := source.Read(source.Files{"policy.rego": []byte("package quota.usage\nanswer := {\"error\": \"broken\"}")})
	must(err)
	module, err := loader.Load(t.Context(), policy.Request{Name: "m", Source: src, Hooks: guest.Hooks{}})
	must(err)
	set := policy.NewSet(func(policy.Record) {})
	defer set.Close()
	k, prices := podCache()
	prices.point = policy.Serve(set, points.QuotaUsage())
	set.Swap("m", module)

	must(k.informer.GetIndexer().Add(podNamed("a", "1")))
	now := time.Now()
	l, held := recount(t.Context(), prices, []*kind{k}, nil, now)
	if held != nil || !l.due().Equal(now.Add(30*time.Second)) {
		t.Errorf("it is due again at %v, with the error %v", l.due(), held)
	}
}
