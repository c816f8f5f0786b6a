package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// putMany creates n modules, several at a time.
func (w *world) putMany(n int, module func(i int) (name string, content files)) {
	const writers = 8
	var writing sync.WaitGroup
	for first := range writers {
		writing.Go(func() {
			for i := first; i < n; i += writers {
				w.put(module(i))
			}
		})
	}
	writing.Wait()
}

// awaitModules waits until every module is in a state.
func (w *world) awaitModules(state string) {
	w.t.Helper()
	w.until("every module is "+state, func() bool {
		others, err := w.configMaps().List(w.ctx, metav1.ListOptions{LabelSelector: "trimtab.dev/point,trimtab.dev/state!=" + state, Limit: 1})
		w.must(err)
		return len(others.Items) == 0
	})
}

func TestAModulePastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.must(e.Stop())
	w.putMany(1000, func(i int) (string, files) { return fmt.Sprint("broken-", i), rego("answer := {") })

	// An engine starts with the modules in the order of their names, so the new one comes first. Creation times are in whole seconds.
	w.put("a-clock", nil)
	filled := get(w, w.configMaps(), "a-clock").CreationTimestamp
	w.must(w.configMaps().Delete(w.ctx, "a-clock", metav1.DeleteOptions{}))
	w.until("a module is newer than all others", func() bool {
		_ = w.configMaps().Delete(w.ctx, "a-new-one", metav1.DeleteOptions{}) // The first time, there is none.
		w.put("a-new-one", signing("new"))
		return get(w, w.configMaps(), "a-new-one").CreationTimestamp.After(filled.Time)
	})
	w.start(d.replaceSidecarFlags()...)
	w.contains(w.awaitState("a-new-one", "Failed").Message, "already has 1000 modules, which is the limit")
}

func TestEditsLoadWhenTheReportsAreTooLongForALease(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	w.engine(d.replaceSidecarFlags()...)
	long := strings.Repeat("x", 240)
	w.putMany(300, func(i int) (string, files) {
		return fmt.Sprint(long, i), files{long + ".wasm.zst": "not compressed"}
	})
	w.awaitModules("Failed")
	w.activate("mended", signing("mended"))
	equal(w, "a report is packed", true, strings.Contains(w.kubectl("", "-n", w.home, "get", "leases", "-o=yaml"), "packedModules"))
}

// BenchmarkManyModules measures the CPU that a running engine and its workers need to load new modules, until all are Active.
func BenchmarkManyModules(b *testing.B) {
	cost := func(modules int) float64 {
		w := ownWorld(b)
		e := w.engine("--controllers=storage", "--hostpath-root", filepath.Join(w.dir, "volumes"))
		w.activate("first", signing("first"))
		before := w.treeCPU(e.Pid())
		w.putMany(modules-1, func(i int) (string, files) { return fmt.Sprint("m", i), signing(fmt.Sprint("m", i)) })
		w.awaitModules("Active")
		took := w.treeCPU(e.Pid()) - before
		w.must(e.Stop())
		b.ReportMetric(took, fmt.Sprint("CPU-s/", modules))
		return took
	}
	few := cost(100)
	b.ReportMetric(cost(1000)/few, "times")
}

// treeCPU reads Linux's accounts of a process and its descendants, living or ended, and returns their CPU seconds.
func (w *world) treeCPU(pid int) (seconds float64) {
	const parentField, firstTimeField, timeFields, ticksPerSecond = 1, 11, 4, 100
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	w.must(err)
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		w.must(err)
		return n
	}
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // The process has just ended.
		}
		process := number(filepath.Base(filepath.Dir(path)))
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if number(fields[parentField]) == pid {
			seconds += w.treeCPU(process)
		}
		if process == pid {
			for _, ticks := range fields[firstTimeField:][:timeFields] {
				seconds += float64(number(ticks)) / ticksPerSecond
			}
		}
	}
	return seconds
}
