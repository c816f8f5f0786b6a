package fuel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// host has the imports of a random program, and counts refuelling.
type host struct {
	wazero.Runtime
	refuels int
}

func newHost(t testing.TB, config wazero.RuntimeConfig) *host {
	ctx := context.Background()
	h := &host{Runtime: wazero.NewRuntimeWithConfig(ctx, config)}
	t.Cleanup(func() { _ = h.Close(ctx) })
	_, err := h.NewHostModuleBuilder(wasiModule).
		NewFunctionBuilder().WithFunc(func(a, b uint32) uint32 { return a*31 + b }).Export("first").
		NewFunctionBuilder().WithFunc(func(a, b uint32) uint32 { return a - b*7 }).Export("second").
		Instantiate(ctx)
	if err == nil {
		_, err = h.NewHostModuleBuilder(ImportModule).NewFunctionBuilder().WithFunc(func() { h.refuels++ }).Export(ImportName).Instantiate(ctx)
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *host) start(t testing.TB, binary []byte) api.Module {
	t.Helper()
	module, err := h.InstantiateWithConfig(t.Context(), binary, wazero.NewModuleConfig().WithName(""))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func (h *host) valid(binary []byte) error {
	compiled, err := h.CompileModule(context.Background(), binary)
	if err == nil {
		err = compiled.Close(context.Background())
	}
	return err
}

func rewritten(t testing.TB, binary []byte) []byte {
	t.Helper()
	m, err := Rewrite(binary)
	if err != nil {
		t.Fatal(err)
	}
	return m.Binary
}

// observe calls every function of a random program, and returns all that can be seen of that.
func observe(t *testing.T, module api.Module) (seen []string) {
	t.Helper()
	for round := range uint64(3) {
		for i := range randomFunctions + 1 {
			name := fmt.Sprint("f", i)
			if i == randomFunctions {
				name = "globals"
			}
			function := module.ExportedFunction(name)
			results, err := function.Call(t.Context(), round*12345, 7+round)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, result := range results {
				seen = append(seen, fmt.Sprint(name, " gave ", uint32(result), ", and is named ", function.Definition().Name()))
			}
		}
	}
	memory, _ := module.Memory().Read(0, 2048)
	return append(seen, fmt.Sprintf("memory %x", sha256.Sum256(memory)))
}

func checkSameResults(t *testing.T, h *host, seed uint64) {
	binary := randomProgram(seed).Binary()
	before, after := h.start(t, binary), h.start(t, rewritten(t, binary))
	defer before.Close(t.Context())
	defer after.Close(t.Context())
	want, got := observe(t, before), observe(t, after)
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("seed %d: %s; in the original, %s", seed, got[i], want[i])
		}
	}
	if left := after.ExportedGlobal(StackExport).Get(); left != stackBudget {
		t.Errorf("seed %d: the calls have returned, and %d of the stack's budget of %d is left", seed, left, stackBudget)
	}
}

func TestARewrittenModuleComputesTheSame(t *testing.T) {
	interpreter, compiler := newHost(t, wazero.NewRuntimeConfigInterpreter()), newHost(t, wazero.NewRuntimeConfig())
	for seed := range uint64(200) {
		if checkSameResults(t, interpreter, seed); seed%10 == 0 {
			checkSameResults(t, compiler, seed)
		}
	}
}

func FuzzSameResults(f *testing.F) {
	f.Add(uint64(1000))
	h := newHost(f, wazero.NewRuntimeConfigInterpreter())
	f.Fuzz(func(t *testing.T, seed uint64) { checkSameResults(t, h, seed) })
}

// FuzzRewrite checks that no input makes the rewrite panic, and that it never breaks a valid module.
func FuzzRewrite(f *testing.F) {
	f.Add(w.Guest{Decide: w.Forever(w.Const(0) + w.Call(w.HelperIndex))}.Binary())
	f.Add([]byte(preamble))
	for seed := range uint64(3) {
		f.Add(randomProgram(seed).Binary())
	}
	h := newHost(f, wazero.NewRuntimeConfigInterpreter())
	f.Fuzz(func(t *testing.T, binary []byte) {
		m, err := Rewrite(binary)
		if err != nil {
			return
		}
		// The original goes to wazero only if it must: its custom sections are unchecked.
		if err := h.valid(m.Binary); err != nil && h.valid(binary) == nil {
			t.Errorf("only the rewritten module is invalid: %v", err)
		}
	})
}

// TestEveryInstructionHasWazerosLength takes wazero as the judge of which
// instructions exist, and of how many bytes follow each.
func TestEveryInstructionHasWazerosLength(t *testing.T) {
	h := newHost(t, wazero.NewRuntimeConfigInterpreter())
	var opcodes []string
	for op := range 0x120 {
		if opcodes = append(opcodes, w.SIMD(op), "\xfc"+w.U(op)); op > opEnd && op < opMisc {
			opcodes = append(opcodes, string([]byte{byte(op)}))
		}
	}
	// A zero is both an immediate and `unreachable`, so spare ones do no harm.
	// With one too few the constant is cut in two, and 0x27 is no instruction.
	const plenty = 17
	accepted := func(opcode string, zeros int) bool {
		return h.valid(w.Module{
			Types: []string{w.Type("", "")}, Tables: []string{w.Table(1)}, Globals: []string{w.Variable(0)},
			Elements: []string{"\x01\x00" + w.Vector(w.U(0))}, Data: []string{"\x01\x00"},
			Funcs: []w.Func{{Name: "f", Locals: w.I32, Body: w.Unreachable + opcode + strings.Repeat("\x00", zeros) + w.Const(0x27) + w.Return}},
		}.Binary()) == nil
	}
	known := 0
	for _, opcode := range opcodes {
		zeros := plenty
		if !accepted(opcode, zeros) {
			continue
		}
		for known++; zeros > 0 && accepted(opcode, zeros-1); {
			zeros--
		}
		m := module{types: make([]signature, 1), functions: make([]uint32, 1), globals: 1}
		c := &cursor{data: []byte(opcode + strings.Repeat("\x00", plenty)), err: new(error)}
		if in := m.next(c, 1); *c.err != nil || len(in.raw) != len(opcode)+zeros {
			t.Errorf("%x: read %d bytes (%v); wazero reads %d", opcode, len(in.raw), *c.err, len(opcode)+zeros)
		}
	}
	if known < 400 {
		t.Errorf("only %d instructions were tried", known)
	}
}

func TestFuelIsChargedByWork(t *testing.T) {
	countdown := func(body string) string {
		return w.Const(100_000) + w.Set(0) + w.Loop + w.Void + body + w.Get(0) + w.Const(1) + w.Sub + w.Tee(0) + w.BrIf(0) + w.End
	}
	refuels := func(body string) int {
		h := newHost(t, wazero.NewRuntimeConfig())
		m := w.Module{Types: []string{w.Type("", "")}, Pages: 1, Funcs: []w.Func{{Name: "f", Locals: w.I32, Body: countdown(body)}}}
		if _, err := h.start(t, rewritten(t, m.Binary())).ExportedFunction("f").Call(t.Context()); err != nil {
			t.Fatal(err)
		}
		return h.refuels
	}
	short, long := refuels(""), refuels(strings.Repeat(w.Const(1)+w.Drop, 500))
	fill := refuels(w.Const(0) + w.Const(0) + w.Const(4096) + w.MemoryFill)
	if short == 0 || long < 10*short || fill < 10*short {
		t.Errorf("refuelled %d times for a short loop, %d for a long one and %d for one that fills", short, long, fill)
	}
}

func TestForwardJumpsBecomeDirect(t *testing.T) {
	jump := func(to, loop int) string { return w.Const(to) + w.Set(0) + w.Br(loop) }
	c := &cursor{err: new(error), data: []byte(w.Loop + w.Void + strings.Repeat(w.Block+w.Void, 3) + w.Get(0) + w.BrTable(0, 1, 2) +
		w.End + jump(2, 2) + jump(1, 2) + jump(0, 2) + w.End + jump(9, 1) + w.End + w.Block + w.Void + jump(2, 1) + w.End + w.End + w.End)}
	var b body
	new(module).decode(c, &b)
	threadJumps(b.code)
	var labels []uint32
	for _, in := range b.code {
		if in.op == opBr {
			labels = append(labels, in.operand)
		}
	}
	if want := []uint32{1, 0, 2, 0, 1}; *c.err != nil || !slices.Equal(labels, want) {
		t.Errorf("got the labels %v (%v), want %v", labels, *c.err, want)
	}
}

func TestAGuestCannotReachWhatTheRewriteAdds(t *testing.T) {
	exportsStack := w.Guest{}.Module()
	exportsStack.Funcs[0].Name = StackExport
	importsRefuel := w.Guest{}.Module()
	importsRefuel.Imports[0] = w.Import{Module: ImportModule, Name: ImportName}
	for want, m := range map[string]w.Module{
		"global 1 does not exist":   w.Guest{Decide: w.Const(1<<30) + w.GlobalSet(1)}.Module(),
		"function 7 does not exist": w.Guest{Decide: w.Call(w.SpareIndex + 1)}.Module(),
		"label 1 does not exist":    w.Guest{Decide: w.Call(w.SpareIndex) + w.Br(1)}.Module(),
		"type 6 does not exist":     w.Guest{Decide: w.Const(0) + w.CallIndirect(6)}.Module(),
		"a name that the host uses": exportsStack,
		"may import only functions": importsRefuel,
		"too many locals": {
			Types: []string{w.Type("", "")},
			Funcs: []w.Func{{Locals: strings.Repeat(w.I32, maxLocals+1)}},
		},
		"without threads, exceptions, tail calls": w.Guest{Decide: "\x12" + w.U(w.DecideIndex)}.Module(),
	} {
		if _, err := Rewrite(m.Binary()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoTruncationGivesAnotherProgram(t *testing.T) {
	whole := w.Guest{}.Binary()
	h := newHost(t, wazero.NewRuntimeConfigInterpreter())
	for n := range whole {
		if m, err := Rewrite(whole[:n]); err == nil && h.valid(m.Binary) == nil && h.valid(whole[:n]) != nil {
			t.Errorf("the first %d of %d bytes became a valid module", n, len(whole))
		}
	}
}

func TestAFillSetsExactlyItsBytesOrTraps(t *testing.T) {
	const page = 1 << 16
	m := w.Module{
		Types: []string{w.Type(w.I32+w.I32+w.I32, "")}, Pages: 1,
		Funcs: []w.Func{{Name: "fill", Body: w.Get(0) + w.Get(1) + w.Get(2) + w.MemoryFill}},
	}
	module := newHost(t, wazero.NewRuntimeConfig()).start(t, rewritten(t, m.Binary()))
	memory, _ := module.Memory().Read(0, page)
	fill := module.ExportedFunction("fill")
	for length := range uint64(shortFill + 2*vectorSize) {
		for _, address := range []uint64{3, page - length, page - length + 1, 1<<32 - 8} {
			clear(memory)
			_, err := fill.Call(t.Context(), address, 0x107, length)
			if outside := address+length > page; outside != (err != nil) {
				t.Fatalf("%d bytes at %d: got %v", length, address, err)
			}
			if set := []byte{7}; err == nil &&
				(bytes.Count(memory, set) != int(length) || bytes.Count(memory[address:address+length], set) != int(length)) {
				t.Fatalf("%d bytes at %d: other bytes were set", length, address)
			}
		}
	}
}
