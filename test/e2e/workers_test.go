package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// process is a line of ps.
type process struct {
	pid, parent int
	// mebibytes is resident memory. It includes the pages of the binary, which the engine and its workers share.
	mebibytes float64
}

func (w *world) processes() (all []process) {
	listing, err := exec.CommandContext(w.ctx, "ps", "-A", "-o", "pid=,ppid=,rss=,stat=").Output()
	if err != nil {
		w.t.Errorf("ps: %v", err)
	}
	for line := range strings.Lines(string(listing)) {
		var p process
		var state string
		if _, err := fmt.Sscan(line, &p.pid, &p.parent, &p.mebibytes, &state); err == nil && !strings.HasPrefix(state, "Z") {
			p.mebibytes /= 1024
			all = append(all, p)
		}
	}
	return all
}

func (e *engine) workers() []process {
	return slices.DeleteFunc(e.w.processes(), func(p process) bool { return p.parent != e.Pid() })
}

// memory is the sum over the engine and its workers, in MiB.
func (e *engine) memory() (total float64) {
	for _, p := range e.w.processes() {
		if p.pid == e.Pid() || p.parent == e.Pid() {
			total += p.mebibytes
		}
	}
	return total
}

// peakMemory returns the most memory that the engine and its workers were seen to hold together while do ran.
func (e *engine) peakMemory(do func()) float64 {
	var peak float64
	ctx, stop := context.WithCancel(e.w.ctx)
	var sampling sync.WaitGroup
	defer stop()
	sampling.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) { peak = max(peak, e.memory()) }, 40*time.Millisecond)
	})
	do()
	stop()
	sampling.Wait()
	return peak
}

func hasRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// underMemoryCap fails the test if the engine and its workers together pass 512 MiB while do runs.
func (e *engine) underMemoryCap(do func()) {
	e.w.t.Helper()
	limit := 512.0
	if hasRaceDetector() {
		limit *= 4
	}
	if peak := e.peakMemory(do); peak == 0 || peak > limit {
		e.w.t.Errorf("all processes together held %.0f MiB; want at most %.0f", peak, limit)
	}
}

// doubling has n rules, each of which applies step to the one before. In step, X stands for that value.
func doubling(first, step string, n int) string {
	rules := "x0 := " + first + "\n"
	for i := range n {
		rules += fmt.Sprintf("x%d := %s\n", i+1, strings.ReplaceAll(step, "X", fmt.Sprint("x", i)))
	}
	return rules + fmt.Sprintf("last := x%d\n", n)
}

// floodedEngine has modules that each double a string forty times for each pod whose name begins with slow.
// flood makes 200 such pods at once, and returns the responses.
func floodedEngine(t testing.TB, modules int, flags ...string) (w *world, e *engine, flood func() []string) {
	w = quotaWorld(t)
	e = w.quotaEngine(flags...)
	w.policyQuota("q", "hard: {pods: 1M}")
	rules := `answer := {} if { startswith(input.object.name, "slow"); last }` + "\n" + doubling(`"ab"`, `concat("", [X, X])`, 40)
	// All but the last are skipped when they fail, so each is asked.
	for i := range modules - 1 {
		w.activateUsageRules(fmt.Sprint("greedy-", i), rules)
	}
	w.activateUsageRules("greedy-last", rules, "module.yaml", "onError: hold")
	pods := webhookCases()[0]
	w.until("the webhook is called", func() bool {
		w.must(pods.create(w.ctx, w, fmt.Sprint("probe-", shared.worlds.Add(1))))
		return e.value(pods.metric("admitted")) > 0
	})
	return w, e, func() (responses []string) {
		for response := range pods.burst(w.ctx, w, fmt.Sprint(shared.worlds.Add(1), "-"), 200) {
			responses = append(responses, response)
		}
		return responses
	}
}

func TestAModuleThatDoublesAStringFailsOnlyItsCalls(t *testing.T) {
	w, e, flood := floodedEngine(t, 1)
	var responses []string
	e.underMemoryCap(func() { responses = flood() })
	for _, response := range responses {
		if strings.HasPrefix(response, "201") {
			t.Fatalf("a pod was admitted without an answer: %s", response)
		}
	}
	w.contains(strings.Join(responses, "\n"), "MiB of memory that a worker has", "it is paused")
	w.eventually(func() error { return w.tryPod(newPod("ordinary", "")) })
}

func TestATextWhoseCompileNeverEndsFailsAndTheLastGoodOneServes(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	serving := w.activate("m", signing("good")).Active
	endless := rego("answer := {} if last\n" + doubling("1", "[X, X]", 36))
	e.underMemoryCap(func() {
		w.put("m", endless)
		equal(w, "the signer meanwhile", "good", w.decidingModule(d))
		status := w.awaitState("m", "Failed")
		w.contains(status.Message, "m/policy.rego: compiling it takes more than")
		equal(w, "the active revision", serving, status.Active)
	})
	w.activate("m", signing("mended"))
	equal(w, "the signer", "mended", w.decidingModule(d))

	// A signal is obeyed in the middle of such a compile.
	w.until("the idle workers have ended", func() bool { return len(e.workers()) == 1 })
	w.put("m", withFile(endless, "module.yaml", "priority: 1"))
	w.until("a worker has begun the compile", func() bool { return len(e.workers()) > 1 })
	w.must(e.Stop())
}

func TestWorkersComeWithRegoAndGoWithTheEngine(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.bound(w.claim(""))
	equal(w, "workers with no module", 0, len(e.workers()))

	w.activate("m", rego(`answer := {"parameters": {"by": "m"}} if input.claim.name`))
	for _, worker := range e.workers() {
		_ = syscall.Kill(worker.pid, syscall.SIGKILL) // An idle one may have ended by itself.
	}
	equal(w, "the signer, once its workers were killed", "m", w.decidingModule(d))
	equal(w, "calls that failed", 0, e.value(`trimtab_decisions_total{module="m",point="storage.provision",verdict="failed"}`))

	workers := e.workers()
	if len(workers) == 0 {
		t.Fatal("Rego is evaluated with no worker")
	}
	e.Kill()
	w.until("the workers have ended", func() bool {
		return !slices.ContainsFunc(w.processes(), func(p process) bool {
			return slices.ContainsFunc(workers, func(worker process) bool { return worker.pid == p.pid })
		})
	})
}

// BenchmarkGreedyModule reports the memory of all processes together, under the default timeout.
func BenchmarkGreedyModule(b *testing.B) {
	for _, modules := range []int{1, 8} {
		b.Run(fmt.Sprint("modules=", modules), func(b *testing.B) {
			_, e, flood := floodedEngine(b, modules, "--decision-timeout=250ms")
			b.ReportMetric(e.peakMemory(func() {
				for b.Loop() {
					flood()
				}
			}), "peak-MiB")
		})
	}
}
