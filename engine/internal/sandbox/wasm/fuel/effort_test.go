package fuel

import (
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/trimtab/trimtab/engine/internal/sandbox/resident"
	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// A shape is a kind of function that costs wazero much for its size, which grows with n.
type shape struct {
	name string
	with func(n int) w.Module
}

func costlyShapes() []shape {
	const wide = 2
	times := strings.Repeat
	values := times(w.I32, maxValues)
	// All the locals are read at the end, and so live throughout.
	function := func(locals int, before, after string) w.Module {
		var reads strings.Builder
		for i := range locals {
			reads.WriteString(w.Const(0) + w.Get(i+1) + w.Store)
		}
		return w.Module{
			Types: []string{w.Type(w.I32, ""), w.Type("", ""), w.Type(values, values)}, Pages: 1, Tables: []string{w.Table(1)},
			Funcs: []w.Func{
				{Name: "f", Locals: times(w.I32, locals), Body: before + reads.String() + after},
				{Name: "void", Type: 1}, {Name: "wide", Type: wide, Body: w.Unreachable},
			},
		}
	}
	block, loop, branch, test := w.Block+w.Void, w.Loop+w.Void, w.Get(0)+w.BrIf(0), w.Get(0)+w.If+w.Void+w.End
	return []shape{
		{"loads", func(n int) w.Module { return function(0, w.Get(0)+times(w.Load, n), w.Drop) }},
		{"conversions", func(n int) w.Module { return function(0, w.Get(0)+w.Get(0)+times("\xb2\xa9", n), w.Store) }},
		{"indirect calls", func(n int) w.Module { return function(0, times(w.Get(0)+w.CallIndirect(1), n), "") }},
		{"wide calls", func(n int) w.Module {
			return function(0, times(w.Get(0), maxValues)+times(w.Call(wide), n), times(w.Drop, maxValues))
		}},
		{"calls and globals", func(n int) w.Module {
			m := function(0, times(w.Call(1), n), "")
			m.Globals = slices.Repeat([]string{w.Variable(0)}, maxGlobals)
			return m
		}},
		{"branches", func(n int) w.Module { return function(0, block+times(branch, n), w.End) }},
		{"branches and locals", func(n int) w.Module { return function(n/2, block+times(branch, n)+w.End, "") }},
		{"ifs and locals", func(n int) w.Module { return function(n/2, times(test, n), "") }},
		{"ifs and operands", func(n int) w.Module {
			return function(0, times(w.Get(0)+w.Load, n+2)+times(test, n), times(w.Add, n)+w.Store)
		}},
		{"a jump table and locals", func(n int) w.Module {
			return function(n/8, block+w.Get(0)+w.BrTable(make([]int, n+1)...)+w.End, "")
		}},
		{"loops", func(n int) w.Module { return function(0, times(loop+branch+w.End, n), "") }},
		{"nested loops and locals", func(n int) w.Module { return function(n/2, times(loop, n), times(branch+w.End, n)) }},
	}
}

// largest returns the greatest n that is not refused.
func (s shape) largest() int {
	refused := func(n int) bool {
		_, err := Rewrite(s.with(n).Binary())
		return err != nil
	}
	past := 1
	for !refused(past) {
		past *= 2
	}
	return sort.Search(past, refused) - 1
}

func TestCostlyFunctionsAreRefused(t *testing.T) {
	h := newHost(t, wazero.NewRuntimeConfigInterpreter())
	for _, s := range costlyShapes() {
		t.Run(s.name, func(t *testing.T) {
			if err := h.valid(rewritten(t, s.with(50).Binary())); err != nil {
				t.Error(err)
			}
			wantLimit(t, s.with(s.largest()+1).Binary(), "function 0 is too complex")
		})
	}
}

func TestEffortIsLimitedInAll(t *testing.T) {
	m := w.Module{Types: []string{w.Type("", "")}}
	const side = 1000 // blocks and locals, for half of maxEffort
	m.Funcs = slices.Repeat([]w.Func{
		{Locals: strings.Repeat(w.I32, side), Body: strings.Repeat(w.Block+w.Void+w.End, side)},
	}, maxTotalEffort/(side*side))
	wantLimit(t, m.Binary(), "effort together")
}

// BenchmarkCompile compiles the largest function of each shape that is not refused.
func BenchmarkCompile(b *testing.B) {
	for _, s := range costlyShapes() {
		b.Run(s.name, func(b *testing.B) {
			binary, h := rewritten(b, s.with(s.largest()).Binary()), newHost(b, wazero.NewRuntimeConfig())
			resident.Peak(b, func() {
				if err := h.valid(binary); err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}
