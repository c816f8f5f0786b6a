package wasm

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

const (
	outOfTime   = "ran out of time"
	outOfMemory = "more than the 64 MiB"
	outOfStack  = "stack overflow"
)

type runaway struct {
	name  string
	guest w.Guest
	want  string
}

func runaways() []runaway {
	const all = guestMemory
	growAll := w.Const(all/pageSize-1) + w.MemoryGrow + w.Drop
	trapIfRefused := w.Const(-1) + w.Eq + w.If + w.Void + w.Unreachable + w.End
	descend := w.Get(0) + w.Const(1) + w.Sub + w.Call(w.HelperIndex)
	// With every byte 1, each of the many buffers lies inside memory and is 16 MiB long.
	writeAll := w.Const(0) + w.Const(1) + w.Const(all) + w.MemoryFill +
		w.Const(2) + w.Const(0) + w.Const(all/8-1) + w.Const(all-4) + w.Call(w.WriteIndex) + w.Drop
	return []runaway{
		{"endless loop", w.Guest{Decide: w.Forever("")}, outOfTime},
		{"loop with a long body", w.Guest{
			Decide: w.Forever(strings.Repeat(w.Const(9000)+w.Const(9000)+w.Load+w.Const(3)+w.Mul+w.Store, 2000)),
		}, outOfTime},
		{"loop through a jump table", w.Guest{
			Decide: w.Loop + w.Void + w.Block + w.Void + w.Block + w.Void + w.Get(2) + w.BrTable(0, 1) + w.End +
				w.Const(1) + w.Set(2) + w.Br(1) + w.End + w.Const(0) + w.Set(2) + w.Br(0) + w.End,
		}, outOfTime},
		{"binary recursion without a loop", w.Guest{
			Decide: w.Const(100) + w.Call(w.HelperIndex),
			Helper: w.Get(0) + w.If + w.Void + descend + descend + w.End,
		}, outOfTime},
		{"endless recursion", w.Guest{Decide: w.Const(0) + w.Call(w.HelperIndex), Helper: descend}, outOfStack},
		{"loop of large fills", w.Guest{Decide: growAll + w.Forever(w.Const(0)+w.Const(7)+w.Const(all)+w.MemoryFill)}, outOfTime},
		{"large copies without a loop", w.Guest{
			Decide: growAll + strings.Repeat(w.Const(0)+w.Const(1)+w.Const(all-1)+w.MemoryCopy, 2000),
		}, outOfTime},
		{"growing memory", w.Guest{Decide: w.Forever(w.Const(16) + w.MemoryGrow + trapIfRefused)}, outOfMemory},
		{"growing a table", w.Guest{Decide: w.Forever(w.NullFunc + w.Const(1<<16) + w.TableGrow + w.Drop)}, outOfTime},
		{"filling a table", w.Guest{
			Decide: w.NullFunc + w.Const(1<<17) + w.TableGrow + w.Drop + w.Forever(w.Const(0)+w.NullFunc+w.Const(1<<17)+w.TableFill),
		}, outOfTime},
		{"making references", w.Guest{Decide: w.Forever(w.Const(0) + w.RefFunc(w.SpareIndex) + w.Const(1) + w.TableFill)}, outOfTime},
		{"one endless write", w.Guest{Decide: growAll + writeAll + w.Forever("")}, outOfTime},
	}
}

func TestRunawaysAreStopped(t *testing.T) {
	for _, c := range runaways() {
		t.Run(c.name, func(t *testing.T) {
			timeout := patient
			if c.want == outOfTime {
				timeout = 100 * time.Millisecond
			}
			r := newRuntime(t, Config{Timeout: timeout})
			_, err := start(t, r, c.guest.Binary()).Decide(t.Context(), claim(""))
			wantError(t, err, c.want)
			if errors.Is(err, guest.ErrTimeout) != (c.want == outOfTime) {
				t.Errorf("%v: ErrTimeout must mark timeouts, and only those", err)
			}
			if used := r.MemoryInUse(); used != 0 {
				t.Errorf("the instance was kept, with %d bytes", used)
			}
		})
	}
}

func TestRunawayAtStartIsStopped(t *testing.T) {
	for name, alter := range map[string]func(*w.Module){
		"start section": func(m *w.Module) { m.Start = new(w.SpareIndex) },
		"_initialize":   func(m *w.Module) { m.Funcs[w.SpareIndex-1].Name = exportInitialize },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := w.Guest{}.Module()
			m.Funcs[w.SpareIndex-1].Body = w.Forever("")
			alter(&m)
			_, err := newRuntime(t, Config{Timeout: time.Millisecond}).Compile(t.Context(), "m.wasm", m.Binary())
			wantError(t, err, "at start: "+outOfTime)
		})
	}
}

func TestTableStopsGrowing(t *testing.T) {
	g := w.Guest{Decide: w.NullFunc + w.Const(1<<20) + w.TableGrow + w.Const(-1) + w.Eq + w.Eqz + w.If + w.Void + w.Unreachable + w.End}
	if _, err := start(t, newRuntime(t, Config{Timeout: patient}), g.Binary()).Decide(t.Context(), claim("")); err != nil {
		t.Errorf("a table grew to a million entries: %v", err)
	}
}

func TestCancellingStopsAGuest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m := w.Guest{Decide: w.Forever("")}.Module()
	program := start(t, newRuntime(t, Config{Timeout: time.Hour}), m.Binary())
	if _, err := program.Decide(ctx, cancelling{cancel: cancel}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// cancelling ends the context once the call has its instance.
type cancelling struct {
	cancel func()
}

func (c cancelling) AppendJSON(b []byte) []byte {
	c.cancel()
	return b
}

func TestReferencesCostTheHostNoMemory(t *testing.T) {
	program := start(t, newRuntime(t, Config{Timeout: patient}), w.Guest{
		Decide: strings.Repeat(w.Const(0)+w.RefFunc(w.SpareIndex)+w.Const(1)+w.TableFill, 1000),
	}.Binary())
	if allocations := testing.AllocsPerRun(10, func() { _, _ = program.Decide(t.Context(), claim("")) }); allocations >= 1000 {
		t.Errorf("a call with 1000 references made %v allocations", allocations)
	}
}

func TestTablesShareTheirLimit(t *testing.T) {
	grew := w.NullFunc + w.Const(200_000) + w.TableGrow + w.Const(-1) + w.Eq + w.Eqz
	m := w.Guest{Decide: grew + w.If + w.Void + w.Unreachable + w.End}.Module()
	m.Tables = append(m.Tables, w.Table(100_000))
	if _, err := start(t, newRuntime(t, Config{Timeout: patient}), m.Binary()).Decide(t.Context(), claim("")); err != nil {
		t.Errorf("the tables grew to 300,000 entries: %v", err)
	}
}

// countdown is a guest whose helper calls itself until it is depth calls deep, and then runs last.
func countdown(depth int, last string) w.Module {
	again := w.Get(0) + w.Const(-1) + w.Add + w.Call(w.HelperIndex)
	return w.Guest{
		Decide: w.Const(depth) + w.Call(w.HelperIndex),
		Helper: w.Get(0) + w.If + w.Void + again + w.Else + last + w.End,
	}.Module()
}

func TestNamesAndTracesAreCut(t *testing.T) {
	m := countdown(100, w.Unreachable)
	m.Funcs[w.HelperIndex-len(m.Imports)].Name = "first" + strings.Repeat("n", 1<<20)
	_, err := start(t, newRuntime(t, Config{Timeout: patient}), m.Binary()).Decide(t.Context(), claim(""))
	wantError(t, err, "unreachable")
	if text := err.Error(); len(text) > 2*maxTrace || strings.Count(text, "first") < 10 {
		t.Errorf("the error has %d bytes: %.600s", len(text), text)
	}
}

func TestAnIdleInstanceKeepsNoCallStack(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	program := start(t, newRuntime(t, Config{Timeout: patient}), countdown(100_000, "").Binary())
	before := heap()
	for range 2 {
		if _, err := program.Decide(t.Context(), claim("")); err != nil {
			t.Fatal(err)
		}
		if kept := heap() - before; kept > 1<<20 {
			t.Errorf("the instance keeps %d bytes more", kept)
		}
	}
}
