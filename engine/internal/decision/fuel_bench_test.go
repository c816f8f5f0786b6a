package decision_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/fuel"
)

// BenchmarkFuel compares a guest with its rewritten self. The two take turns
// in short rounds, since a machine's speed drifts by more than they differ.
func BenchmarkFuel(b *testing.B) {
	for _, module := range []struct{ name, dir string }{
		{"small", "testdata/small-go"},
		{"aws-ebs", checkout + "plugins/aws-ebs"},
	} {
		b.Run(module.name, func(b *testing.B) {
			_, binary := readFolder(b, module.dir).Wasm()
			rewritten, err := fuel.Rewrite(binary)
			if err != nil {
				b.Fatal(err)
			}
			plain, fuelled := rounds(b, binary), rounds(b, rewritten.Binary)
			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, float64(fuelled())/float64(plain()))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "times")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// rounds returns a function that times a round of decisions.
func rounds(b *testing.B, binary []byte) func() time.Duration {
	decide, argument := bareGuest(b, binary, wazero.NewRuntimeConfig()), points.StorageProvision().AppendInput(nil, *goldClaim())
	return func() time.Duration {
		start := time.Now()
		for range 200 {
			decide(argument)
		}
		return time.Since(start)
	}
}

// bareGuest runs binary on wazero alone.
func bareGuest(b *testing.B, binary []byte, config wazero.RuntimeConfig) (decide func([]byte) []byte) {
	ctx := b.Context()
	runtime := wazero.NewRuntimeWithConfig(ctx, config)
	b.Cleanup(func() { _ = runtime.Close(ctx) })
	wasi_snapshot_preview1.MustInstantiate(ctx, runtime)
	_, err := runtime.NewHostModuleBuilder(fuel.ImportModule).NewFunctionBuilder().WithFunc(func() {}).Export(fuel.ImportName).Instantiate(ctx)
	check(b, err)
	module, err := runtime.InstantiateWithConfig(ctx, binary, wazero.NewModuleConfig().WithStartFunctions("_initialize"))
	check(b, err)

	alloc := module.ExportedFunction("trimtab_alloc")
	caller := func(export string) func([]byte) []byte {
		function, stack := module.ExportedFunction(export), make([]uint64, 2)
		return func(argument []byte) []byte {
			stack[0] = uint64(len(argument))
			check(b, alloc.CallWithStack(ctx, stack))
			module.Memory().Write(uint32(stack[0]), argument)
			stack[1] = uint64(len(argument))
			check(b, function.CallWithStack(ctx, stack))
			result, _ := module.Memory().Read(uint32(stack[0]>>32), uint32(stack[0]))
			return result
		}
	}
	caller("trimtab_configure")([]byte("{}"))
	return caller("trimtab_decide")
}
