package wasm

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// altered returns a good guest after one change. Funcs has no import, hence the -1 in callers.
func altered(change func(*w.Module)) []byte {
	m := w.Guest{}.Module()
	change(&m)
	return m.Binary()
}

func TestBadModulesAreExplained(t *testing.T) {
	good := w.Guest{}.Binary()
	for want, binary := range map[string][]byte{
		"does not begin as a Wasm module":   []byte("package main"),
		"it is a Wasm component":            []byte("\x00asm\x0d\x00\x01\x00"),
		"it is truncated":                   good[:len(good)/2],
		"not a valid Wasm module":           w.Guest{Decide: w.Add}.Binary(),
		"it speaks ABI 2":                   w.Guest{Description: `{"abi":2,"point":"x"}`}.Binary(),
		"did not return a JSON description": w.Guest{Description: `abi 1`}.Binary(),
		"does not export trimtab_decide":    altered(func(m *w.Module) { m.Funcs[w.DecideIndex-1].Name = "decide" }),
		"trimtab_alloc is () -> (i64); ABI 1 wants": altered(func(m *w.Module) {
			m.Funcs[w.AllocIndex-1] = w.Func{Name: exportAlloc, Type: 1, Body: w.Const64(0)}
		}),
		`it imports "fd_write" from "env"`: altered(func(m *w.Module) { m.Imports[0].Module = "env" }),
		`"launch" is not exported`:         altered(func(m *w.Module) { m.Imports[0].Name = "launch" }),
		outOfMemory:                        altered(func(m *w.Module) { m.Pages = 1025 }),
		"its tables start with":            altered(func(m *w.Module) { m.Tables[0] = w.Table(1 << 30) }),
		"out of bounds":                    altered(func(m *w.Module) { m.Data[1] = w.DataAt(pageSize, "x") }),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := newRuntime(t, Config{Timeout: patient}).Compile(t.Context(), "m.wasm", binary)
			wantError(t, err, want)
		})
	}
}

func TestBadBuffersAreErrors(t *testing.T) {
	for want, binary := range map[string][]byte{
		"a buffer outside its memory":     w.Guest{Decide: w.Buffer(pageSize-1, 2) + w.Return}.Binary(),
		"the answer is larger than 8 MiB": w.Guest{Decide: w.Buffer(0, guest.MaxAnswer+1) + w.Return}.Binary(),
		"trimtab_alloc returned a buffer": altered(func(m *w.Module) { m.Funcs[w.AllocIndex-1].Body = w.Const(pageSize - len("{}")) }),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := start(t, newRuntime(t, Config{Timeout: patient}), binary).Decide(t.Context(), claim(""))
			wantError(t, err, want)
		})
	}
}

func TestATrapNamesItsFunctions(t *testing.T) {
	g := w.Guest{Decide: w.Const(0) + w.Call(w.HelperIndex), Helper: w.Unreachable}
	_, err := start(t, newRuntime(t, Config{Timeout: patient}), g.Binary()).Decide(t.Context(), claim(""))
	if wantError(t, err, "unreachable"); !strings.Contains(err.Error(), ".helper(i32)\n\t.trimtab_decide(") {
		t.Errorf("got %v", err)
	}
}

func TestAllInstancesShareOneLimit(t *testing.T) {
	r := newRuntime(t, Config{Timeout: patient, MemoryLimit: 10 * pageSize})
	growing := func(pages int) guest.Program {
		return start(t, r, w.Guest{Decide: w.Const(pages) + w.MemoryGrow + w.Const(-1) + w.Eq + w.If + w.Void + w.Unreachable + w.End}.Binary())
	}
	first, second, greedy := growing(7), growing(6), growing(10)
	for i, program := range []guest.Program{first, second, first} {
		if _, err := program.Decide(t.Context(), claim("")); err != nil {
			t.Fatalf("call %d: idle instances did not make room: %v", i, err)
		}
	}
	if _, err := greedy.Decide(t.Context(), claim("")); !errors.Is(err, guest.ErrNoRoom) {
		t.Errorf("got %v", err)
	}
}

func TestAllCompiledModulesShareOneLimit(t *testing.T) {
	r := newRuntime(t, Config{Timeout: patient, MemoryLimit: 10 * pageSize})
	filledWith := func(letter string) []byte {
		module := w.Guest{}.Module()
		module.Pages = 7
		module.Data = append(module.Data, w.DataAt(pageSize, strings.Repeat(letter, 6*pageSize)))
		return module.Binary()
	}
	compile(t, r, filledWith("a"))
	compile(t, r, filledWith("a")) // The same code is counted once.
	if _, err := r.Compile(t.Context(), "m.wasm", filledWith("b")); !errors.Is(err, guest.ErrNoRoom) {
		t.Fatalf("a module past the limit: got %v", err)
	}
	compile(t, r, w.Guest{}.Binary())
	served, err := r.CompileServed(t.Context(), "m.wasm", filledWith("b"))
	if err != nil {
		t.Fatalf("a revision that has served: %v", err)
	}
	served.Close()
}

func TestManyCallersShareAFewInstances(t *testing.T) {
	r := newRuntime(t, Config{Timeout: patient})
	// The guest returns its input, so an instance that took two calls at once would show.
	echo := w.Get(0) + "\xad" + w.Const64(32) + "\x86" + w.Get(1) + "\xad\x84" + w.Return
	program := start(t, r, w.Guest{Decide: echo}.Binary())
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			in := claim(strings.Repeat(string(rune('a'+i)), 100))
			for range 200 {
				if got, err := program.Decide(t.Context(), in); err != nil || got != string(in.AppendJSON(nil)) {
					t.Errorf("got %s, %v", got, err)
					return
				}
			}
		})
	}
	if callers.Wait(); r.MemoryInUse() > maxInstances*pageSize {
		t.Errorf("%d instances are alive", r.MemoryInUse()/pageSize)
	}
}

func TestClosingOneCopyOfACodeLeavesTheOther(t *testing.T) {
	r := newRuntime(t, Config{Timeout: patient})
	old, err := r.Compile(t.Context(), "m.wasm", w.Guest{}.Binary())
	if err != nil {
		t.Fatal(err)
	}
	current := compile(t, r, w.Guest{}.Binary())
	old.Close()
	configure(t, current, "{}", quiet())
}

func TestCompiledCodeIsCachedOnDisk(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		program := start(t, newRuntime(t, Config{Timeout: patient, CacheDir: dir}), w.Guest{Answer: "{}"}.Binary())
		if got, err := program.Decide(t.Context(), claim("")); got != "{}" {
			t.Fatalf("got %s, %v", got, err)
		}
	}
	if entries, err := os.ReadDir(dir); len(entries) == 0 {
		t.Errorf("the cache is empty (%v)", err)
	}
}

func TestOnlyTheEndOfLongOutputIsKept(t *testing.T) {
	var o output
	for range 100 {
		o.add([]byte(strings.Repeat("x", 999) + "\n"))
	}
	o.add([]byte("panic: last\nmore\n"))
	if text := o.take(); len(text) > maxOutput || headline(text) != "panic: last" || o.take() != "" {
		t.Errorf("kept %d bytes, with the headline %.40q", len(text), headline(text))
	}
}
