package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/policy/guest"
	"github.com/trimtab/trimtab/engine/internal/policy/source"
	"github.com/trimtab/trimtab/engine/internal/policy/wasm"
)

// checkout is the root of the repository.
const checkout = "../../../"

// patient is a timeout that a busy machine does not reach.
const patient = time.Minute

func newLoader(t testing.TB, timeout time.Duration) *policy.Loader {
	t.Helper()
	loader, err := policy.NewLoader(t.Context(), points.All(), wasm.Config{Timeout: timeout, MemoryLimit: policy.DefaultMemoryLimit})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(loader.Close)
	return loader
}

func request(name string, src *source.Source) policy.Request {
	return policy.Request{Name: name, Source: src, Hooks: guest.Hooks{Print: func(string) {}, Stuck: func() func() { return func() {} }}}
}

// load leaves it to the caller, or its Set, to close the module.
func load(t testing.TB, loader *policy.Loader, name string, src *source.Source) *policy.Module {
	t.Helper()
	m, err := loader.Load(t.Context(), request(name, src))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func readFolder(t testing.TB, dir string) *source.Source {
	t.Helper()
	src, err := source.ReadFolder(t.Context(), dir, new(strings.Builder))
	if err != nil {
		t.Fatal(err)
	}
	return src
}

// sourceOf takes names and contents in turn.
func sourceOf(t testing.TB, pairs ...string) *source.Source {
	t.Helper()
	files := source.Files{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = []byte(pairs[i+1])
	}
	src, err := source.Read(files)
	if err != nil {
		t.Fatal(err)
	}
	return src
}
