package fuel

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// FuzzAnyCodeStopsOrComputesTheSame runs any body that is valid. It must end or
// ask for fuel, and if it ends, then with the original's result and memory.
func FuzzAnyCodeStopsOrComputesTheSame(f *testing.F) {
	jump := w.Const(1) + w.Set(2) + w.Br(1)
	for _, seed := range []string{
		w.Forever(""), w.Get(0) + w.Get(1) + w.Call(0) + w.Return, w.Get(0) + w.Get(1) + w.Const(0) + w.CallIndirect(0) + w.Set(2),
		w.Get(0) + w.Get(1) + w.Const(40) + w.MemoryFill + w.Const(9) + w.Get(0) + w.Get(1) + w.MemoryCopy,
		w.Loop + w.Void + w.Block + w.Void + w.Block + w.Void + w.Get(2) + w.BrTable(0, 1) +
			w.End + jump + w.End + w.Get(0) + w.GlobalSet(0) + w.End,
		w.Loop + w.Void + w.Get(0) + w.Get(1) + w.Store + w.Get(0) + w.Const(1) + w.Sub + w.Tee(0) + w.BrIf(0) + w.End,
		w.RefFunc(0) + w.IsNull + w.If + w.Void + w.Const(1) + w.MemoryGrow + w.Br(1) + w.Else + w.End,
	} {
		f.Add([]byte(seed), uint32(20), uint32(7))
	}
	ctx, errStopped := context.Background(), errors.New("stopped")
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithMemoryLimitPages(2))
	f.Cleanup(func() { _ = runtime.Close(ctx) })
	if _, err := runtime.NewHostModuleBuilder(ImportModule).NewFunctionBuilder().
		WithFunc(func() { panic(errStopped) }).Export(ImportName).Instantiate(ctx); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, body []byte, x, y uint32) {
		run := func(binary []byte) (results []uint64, memory []byte, err error) {
			module, err := runtime.Instantiate(ctx, binary)
			if err != nil {
				return nil, nil, err
			}
			defer module.Close(ctx)
			results, err = module.ExportedFunction("f").Call(ctx, uint64(x), uint64(y))
			memory, _ = module.Memory().Read(0, module.Memory().Size())
			return results, memory, err
		}
		original := w.Module{
			Types: []string{w.Type(w.I32+w.I32, w.I32)}, Pages: 1, Globals: []string{w.Variable(3)},
			Tables: []string{w.Funcref + "\x01\x01\x09"}, Elements: []string{"\x00" + w.Const(0) + w.End + w.Vector(w.U(1))},
			Funcs: []w.Func{
				{Name: "f", Locals: w.I32 + w.I64, Body: string(body) + w.Get(2) + w.GlobalGet(0) + w.Xor},
				{Name: "g", Body: w.Get(0) + w.Get(1) + w.Mul},
			},
		}.Binary()
		m, err := Rewrite(original)
		if err != nil {
			return
		}
		got, gotMemory, err := run(m.Binary)
		if err != nil {
			return
		}
		if want, wantMemory, err := run(original); err != nil || !slices.Equal(got, want) || !bytes.Equal(gotMemory, wantMemory) {
			t.Errorf("got %v; the original gives %v, %v, and the same memory: %t", got, want, err, bytes.Equal(gotMemory, wantMemory))
		}
	})
}
