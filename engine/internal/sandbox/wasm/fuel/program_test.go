package fuel

import (
	"fmt"
	"math/rand/v2"
	"strings"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// The types in a random program.
const (
	binaryType = iota // (i32, i32) -> i32
	pairType          // (i32, i32) -> (i32, i32)
	startType
)

const (
	randomImports   = 2
	randomFunctions = 8
	// Locals 0 to 2 hold data, and those above them are loop counters, one for each depth.
	dataLocals = 3
	maxNesting = 3
	jumpLocal  = dataLocals + maxNesting + 1
)

// author writes random programs that are valid and that end. A function calls
// only those before it, and the table holds only the imports and the first one.
type author struct {
	*rand.Rand
	function int
	// labels counts the blocks that are open.
	labels int
}

func randomProgram(seed uint64) w.Module {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 1))}
	const first, start = randomImports, randomImports + randomFunctions
	m := w.Module{
		Types:   []string{w.Type(w.I32+w.I32, w.I32), w.Type(w.I32+w.I32, w.I32+w.I32), w.Type("", "")},
		Imports: []w.Import{{Module: wasiModule, Name: "first"}, {Module: wasiModule, Name: "second"}},
		Tables:  []string{w.Table(4), w.Externref + "\x01\x01\x09"},
		Pages:   1,
		Globals: []string{w.Variable(3), w.Variable(-5), w.Funcref + "\x01" + w.RefFunc(first) + w.End},
		Start:   new(start),
		Elements: []string{
			"\x00" + w.Const(0) + w.End + w.Vector(w.U(0), w.U(first)),
			"\x04" + w.Const(2) + w.End + w.Vector(w.RefFunc(1)+w.End),
			"\x06\x00" + w.Const(3) + w.End + w.Funcref + w.Vector(w.RefFunc(first)+w.End),
			"\x01\x00" + w.Vector(w.U(first), w.U(1)),
			"\x03\x00" + w.Vector(w.U(0)),
		},
		Data: []string{w.DataAt(0, strings.Repeat("some data to start from", 40)), "\x01" + w.Sized("passive data")},
	}
	for i := range randomFunctions {
		a.function = first + i
		body := a.statements(maxNesting)
		if i%3 == 2 {
			body = a.jumpTable() + body
		}
		m.Funcs = append(m.Funcs, w.Func{
			Name: fmt.Sprint("f", i), Type: typeOf(a.function), Locals: strings.Repeat(w.I32, jumpLocal), Body: body + a.results(),
		})
	}
	m.Funcs = append(m.Funcs,
		w.Func{Name: "start", Type: startType, Body: w.Const(1) + w.Const(2) + w.Call(first) + w.GlobalSet(0)},
		w.Func{Name: "globals", Type: pairType, Body: w.GlobalGet(0) + w.GlobalGet(1)},
	)
	return m
}

func typeOf(function int) int {
	if function > randomImports && function%2 == 1 {
		return pairType
	}
	return binaryType
}

func (a *author) results() string {
	if typeOf(a.function) == pairType {
		return a.value(2) + a.value(2)
	}
	return a.value(2)
}

func (a *author) pick(choices ...string) string { return choices[a.IntN(len(choices))] }
func (a *author) below(n int) string            { return a.value(1) + w.Const(n-1) + w.And }

// value leaves one i32 on the stack.
func (a *author) value(depth int) string {
	if depth == 0 {
		return a.pick(w.Const(int(a.Int32())-1<<30), w.Const(a.IntN(20)), w.Get(a.IntN(dataLocals)), w.GlobalGet(a.IntN(2)))
	}
	x, y := a.value(depth-1), a.value(depth-1)
	switch a.IntN(12) {
	case 0:
		callee := a.IntN(a.function)
		if typeOf(callee) == pairType {
			return x + y + w.Call(callee) + w.Xor
		}
		return x + y + w.Call(callee)
	case 1:
		if a.function > randomImports {
			return x + y + a.value(0) + w.Const(3) + w.And + w.CallIndirect(binaryType)
		}
	case 2:
		return x + w.Const(0xff) + w.And + a.pick(w.Load, "\x2d\x00\x10" /* i32.load8_u offset=16 */)
	case 3:
		return a.vector(x) + a.vector(y) + a.vectorOperation() + w.SIMD(27) + w.U(a.IntN(4)) // i32x4.extract_lane
	case 4:
		return a.pick(w.NullFunc, w.RefFunc(0), w.GlobalGet(2), "\xd0"+w.Externref) + w.IsNull
	case 5:
		return x + y + a.value(0) + a.pick("\x1b", "\x1c\x01"+w.I32) // select
	case 6:
		return x + "\xac" + w.Const64(a.Int64()) + "\x7e\xa7" // extend, i64.mul, wrap
	case 7:
		return x + "\xb7\x44" + a.bytes(7, 256) + "\x3f\xa2\xfc\x02" // to f64, times a constant, truncated
	case 8:
		return x + y + w.Block + w.U(pairType) + w.Br(0) + w.End + w.Sub
	}
	return x + y + a.pick(w.Add, w.Sub, w.Mul, w.Xor)
}

func (a *author) bytes(n, below int) string {
	out := make([]byte, n)
	for i := range out {
		out[i] = byte(a.IntN(below))
	}
	return string(out)
}

func (a *author) vector(from string) string {
	splat, address := from+w.SIMD(17), from+w.Const(0xff)+w.And
	return a.pick(
		splat,
		w.SIMD(12)+a.bytes(16, 256),  // v128.const
		address+w.SIMD(0)+"\x00\x10", // v128.load
		address+splat+w.SIMD(84)+"\x00\x10"+"\x0b", // v128.load8_lane
		splat+a.value(0)+w.SIMD(23)+a.bytes(1, 16), // i8x16.replace_lane
	)
}

func (a *author) vectorOperation() string {
	return a.pick(w.SIMD(13)+a.bytes(16, 32), w.SIMD(81), w.SIMD(174), w.SIMD(181)) // shuffle, xor, add, mul
}

func (a *author) statements(depth int) (code string) {
	for range 1 + a.IntN(3) {
		code += a.statement(depth)
	}
	return code
}

func (a *author) nested(depth int) string {
	a.labels++
	defer func() { a.labels-- }()
	return a.statements(depth - 1)
}

func (a *author) statement(depth int) string {
	if depth > 0 {
		switch counter := dataLocals + depth; a.IntN(6) {
		case 0:
			return a.value(1) + w.Const(1) + w.And + w.If + w.Void + a.nested(depth) + w.Else + a.nested(depth) + w.End
		case 1:
			return w.Const(1+a.IntN(3)) + w.Set(counter) + w.Loop + w.Void + a.nested(depth) +
				w.Get(counter) + w.Const(1) + w.Sub + w.Tee(counter) + w.BrIf(0) + w.End
		case 2: // each way to leave a function early
			return a.below(8) + w.Eqz + w.If + w.Void + a.results() +
				a.pick(w.Return, w.Br(a.labels+1), a.value(0)+w.BrTable(a.labels+1, a.labels+1)) + w.End
		}
	}
	length := a.pick(a.below(1024), w.Const(a.IntN(500)))
	switch a.IntN(9) {
	case 0:
		return a.below(256) + a.value(2) + w.Store
	case 1:
		return a.below(256) + a.below(256) + length + a.pick(w.MemoryCopy, w.MemoryFill)
	case 2:
		return a.below(256) + w.Const(0) + a.below(8) + "\xfc\x08\x01\x00" // memory.init
	case 3:
		return a.below(4) + a.pick(w.RefFunc(a.IntN(randomImports+1)), w.GlobalGet(2)) + "\x26\x00" // table.set
	case 4:
		return a.below(2) + w.Const(0) + a.below(2) + a.pick("\xfc\x0c\x03\x00", "\xfc\x0e\x00\x00") // table.init, table.copy
	case 5:
		return a.value(2) + w.GlobalSet(a.IntN(2))
	}
	return a.value(3) + w.Set(a.IntN(dataLocals))
}

// jumpTable has the shape that Go gives its functions. A counter limits the backward jumps.
func (a *author) jumpTable() string {
	const blocks, counter = 5, dataLocals
	labels := make([]int, blocks+1)
	for i := range labels {
		labels[i] = a.IntN(blocks)
	}
	code := w.Const(6) + w.Set(counter) + a.below(8) + w.Set(jumpLocal) +
		w.Loop + w.Void + strings.Repeat(w.Block+w.Void, blocks) + w.Get(jumpLocal) + w.BrTable(labels...)
	for open := blocks - 1; open >= 0; open-- {
		// Sometimes the value goes to another local, which only looks like a jump.
		jump := w.Const(a.IntN(blocks+3)-1) + a.pick(w.Set(jumpLocal), w.Set(jumpLocal), w.Set(0))
		code += w.End + a.statement(0) + w.Get(jumpLocal) + w.GlobalGet(1) + w.Add + w.GlobalSet(1) +
			w.Get(counter) + w.If + w.Void + w.Get(counter) + w.Const(1) + w.Sub + w.Set(counter) + jump + w.Br(open+1) + w.End
	}
	return code + w.End
}
