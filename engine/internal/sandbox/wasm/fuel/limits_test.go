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
		"types":             {maxTypes, func(n int) w.Module { return w.Module{Types: slices.Repeat(void, n)} }},
		"parameters":        {maxValues, func(n int) w.Module { return w.Module{Types: []string{w.Type(strings.Repeat(w.I32, n), "")}} }},
		"results":           {maxValues, func(n int) w.Module { return w.Module{Types: []string{w.Type("", strings.Repeat(w.I32, n))}} }},
		"functions":         {maxFunctions, func(n int) w.Module { return w.Module{Types: void, Funcs: make([]w.Func, n)} }},
		"globals":           {maxGlobals, func(n int) w.Module { return w.Module{Globals: slices.Repeat([]string{w.Variable(0)}, n)} }},
		"tables":            {maxTables, func(n int) w.Module { return w.Module{Tables: slices.Repeat([]string{w.Table(1)}, n)} }},
		"entries":           {maxTableEntries, func(n int) w.Module { return w.Module{Tables: []string{w.Table(n)}} }},
		"tables start with": {maxTableEntries, func(n int) w.Module { return w.Module{Tables: []string{w.Table(n - 7), w.Table(7)}} }},
		"data segments":     {maxDataSegments, func(n int) w.Module { return w.Module{Data: slices.Repeat([]string{"\x01\x00"}, n)} }},
		"bytes of data": {maxExtraData + 64<<10, func(n int) w.Module {
			return w.Module{Pages: 1, Data: []string{w.DataAt(0, "x"), "\x01" + w.Sized(strings.Repeat("x", n-1))}}
		}},
		"element segments": {maxElementSegments, func(n int) w.Module {
			return w.Module{Elements: slices.Repeat([]string{passiveElements(0)}, n)}
		}},
		"elements in a segment": {maxElements, func(n int) w.Module {
			return w.Module{Types: void, Funcs: make([]w.Func, 1), Elements: []string{passiveElements(n)}}
		}},
		"elements in all": {maxElements, func(n int) w.Module {
			return w.Module{Types: void, Funcs: make([]w.Func, 1), Elements: []string{passiveElements(n - 7), passiveElements(7)}}
		}},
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

// passiveElements is a segment that names function 0 n times.
func passiveElements(n int) string { return "\x01\x00" + w.Sized(strings.Repeat("\x00", n)) }

func TestExportsAndOtherListsAreLimited(t *testing.T) {
	exports := w.Vector(slices.Repeat([]string{w.Sized("") + "\x02\x00"}, maxExports+1)...)
	wantLimit(t, []byte(preamble+w.U(sectionExport)+w.Sized(exports)), "exports")
	memories := w.Vector(slices.Repeat([]string{"\x00\x00"}, maxItems+1)...)
	wantLimit(t, []byte(preamble+w.U(sectionMemory)+w.Sized(memories)), "items")
}

func TestAFunctionKeepsOneShortName(t *testing.T) {
	names := w.Vector(slices.Repeat([]string{w.U(0) + w.Sized(strings.Repeat("n", 1000))}, 1000)...)
	binary := w.Module{Types: []string{w.Type("", "")}, Funcs: make([]w.Func, 1)}.Binary()
	binary = append(binary, w.U(sectionCustom)+w.Sized(w.Sized("name")+w.U(1)+w.Sized(names))...)
	if size := len(rewritten(t, binary)); size > 1000 {
		t.Errorf("the module has %d bytes", size)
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
