package fuel

import (
	"slices"
	"strings"
	"testing"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

func TestEachCountHasItsLimit(t *testing.T) {
	void := []string{w.Type("", "")}
	for what, c := range map[string]struct {
		limit int
		with  func(n int) w.Module
	}{
		"types":      {maxTypes, func(n int) w.Module { return w.Module{Types: slices.Repeat(void, n)} }},
		"parameters": {maxValues, func(n int) w.Module { return w.Module{Types: []string{w.Type(strings.Repeat(w.I32, n), "")}} }},
		"results":    {maxValues, func(n int) w.Module { return w.Module{Types: []string{w.Type("", strings.Repeat(w.I32, n))}} }},
		"functions":  {maxFunctions, func(n int) w.Module { return w.Module{Types: void, Funcs: make([]w.Func, n)} }},
		"globals":    {maxGlobals, func(n int) w.Module { return w.Module{Globals: slices.Repeat([]string{w.Variable(0)}, n)} }},
		"tables":     {maxTables, func(n int) w.Module { return w.Module{Tables: slices.Repeat([]string{w.Table(1)}, n)} }},
		"entries":    {maxTableEntries, func(n int) w.Module { return w.Module{Tables: []string{w.Table(n)}} }},
		"items":      {maxItems, func(n int) w.Module { return w.Module{Data: slices.Repeat([]string{"\x01\x00"}, n)} }},
		"imports": {maxImports, func(n int) w.Module {
			return w.Module{Types: void, Imports: slices.Repeat([]w.Import{{Module: wasiModule}}, n)}
		}},
		"locals": {maxLocals, func(n int) w.Module {
			return w.Module{Types: void, Funcs: []w.Func{{Locals: strings.Repeat(w.I32, n)}}}
		}},
		"bytes of code": {maxFunctionSize, func(n int) w.Module {
			return w.Module{Types: void, Funcs: []w.Func{{Body: strings.Repeat("\x01", n-len(w.End))}}}
		}},
	} {
		if _, err := Rewrite(c.with(c.limit).Binary()); err != nil {
			t.Errorf("%d %s: %v", c.limit, what, err)
		}
		wantLimit(t, c.with(c.limit+1).Binary(), what)
	}
}

func wantLimit(t *testing.T, binary []byte, what string) {
	t.Helper()
	if _, err := Rewrite(binary); err == nil || !strings.Contains(err.Error(), what) || !strings.Contains(err.Error(), "the limit") {
		t.Errorf("got %v; want %q and its limit", err, what)
	}
}

// The sections hold rubbish, so any other error would show that they were read.
func TestALargeSectionIsRefusedUnread(t *testing.T) {
	section := func(id, size int) []byte { return []byte(preamble + w.U(id) + w.Sized(strings.Repeat("\xff", size))) }
	wantLimit(t, section(sectionCode, maxCode+1), "bytes of code")
	wantLimit(t, section(sectionElement, maxDeclarations+1), "section 9")
}

func TestLocalsAreLimitedInAll(t *testing.T) {
	const n = maxTotalLocals/maxLocals + 1
	body := w.Sized(w.Vector(w.U(maxLocals)+w.I32) + w.End)
	wantLimit(t, []byte(preamble+w.U(sectionType)+w.Sized(w.Vector(w.Type("", "")))+
		w.U(sectionFunction)+w.Sized(w.Vector(slices.Repeat([]string{w.U(0)}, n)...))+
		w.U(sectionCode)+w.Sized(w.Vector(slices.Repeat([]string{body}, n)...))), "too many locals")
}
