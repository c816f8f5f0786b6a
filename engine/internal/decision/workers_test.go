package decision_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/sandbox/rego"
)

// loadEndless loads a Rego module that sends to started, and then does not end.
func loadEndless(t *testing.T, loader *decision.Loader, name, options string, started chan<- struct{}) *decision.Module {
	t.Helper()
	const policy = `package storage.provision
answer := {} if {
	print("started")
	r := numbers.range(1, 1000)
	every a in r { every b in r { every c in r { every d in r { a + b + c + d > 0 } } } }
}`
	spinner := request(name, sourceOf(t, "policy.rego", policy, "module.yaml", options))
	spinner.Hooks.Print = func(string) { started <- struct{}{} }
	m, err := loader.Load(t.Context(), spinner)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestASlowModuleLeavesWorkersForTheOthers(t *testing.T) {
	const callers, shadows = 10, 2
	loader := newLoader(t, time.Hour)
	started := make(chan struct{}, callers+shadows)
	ctx, stop := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer loader.Close()
	defer stop()

	// If shadows shared the active modules' workers, these two and the slow module would take all of them.
	shadowed := newChain(t, unobserved)
	for i := range shadows {
		name := fmt.Sprint("shadow-", i)
		shadowed.Swap(name, loadEndless(t, loader, name, "mode: shadow", started))
	}
	if _, err := shadowed.ask(t, goldClaim()); err != nil {
		t.Fatal(err)
	}
	slow := newChain(t, unobserved)
	slow.Swap("slow", loadEndless(t, loader, "slow", "", started))
	for range callers {
		calls.Go(func() {
			_, _ = slow.Decide(ctx, question("", goldClaim(), unguarded)) // It ends only with ctx or the loader.
		})
	}
	for range rego.CallsAtOnce + shadows {
		<-started
	}

	quick := newChain(t, unobserved)
	quick.Swap("quick", load(t, loader, "quick", sourceOf(t, "policy.rego", "package storage.provision\nanswer.fsType := \"xfs\"")))
	if d, err := quick.ask(t, goldClaim()); err != nil || len(d.By) != 1 {
		t.Errorf("the quick module gives %+v, %v", d, err)
	}
	if len(started) > 0 {
		t.Errorf("%d more calls of the slow module have begun", len(started))
	}
}
