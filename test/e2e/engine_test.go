package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/test/controlplane"
)

// engine is a process of `engine run`.
type engine struct {
	*controlplane.Process
	w *world
	// patient means that its Lease does not run out within a test.
	patient bool
	// ended means that the test has ended it, or has waited for its end.
	ended atomic.Bool
}

// start does not wait. Later flags override the ones that it gives.
func (w *world) start(flags ...string) *engine {
	w.t.Helper()
	w.grantFor(flags)
	args := append([]string{
		"run", "--kubeconfig", w.kubeconfig, "--namespace", w.home, "--metrics-address=127.0.0.1:0",
		// Other tests share the cores, and none of these is about speed.
		"--decision-timeout=10s", "--retry-interval-start=10ms", "--retry-interval-max=200ms",
		"--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=5m",
	}, flags...)
	patient := !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--leader-elect-lease-duration") })
	if patient && !w.hasLiveEngine() {
		w.expireLeases("trimtab-leader-", "trimtab-controller-")
	}
	e := w.startExactly(args...)
	e.patient = patient
	return e
}

func (w *world) hasLiveEngine() (live bool) {
	for e := range w.engines.Range {
		live = live || !e.(*engine).hasExited()
	}
	return live
}

// expireLeases does at once what time would do to a dead engine's Leases.
func (w *world) expireLeases(prefixes ...string) {
	w.t.Helper()
	leases := w.client.CoordinationV1().Leases(w.home)
	found, err := leases.List(w.ctx, metav1.ListOptions{})
	w.must(err)
	for _, lease := range found.Items {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(lease.Name, prefix) }) {
			w.must(errorOf(leases.Patch(w.ctx, lease.Name, types.MergePatchType, []byte(`{"spec": {"holderIdentity": ""}}`), metav1.PatchOptions{})))
		}
	}
}

func (e *engine) hasExited() bool {
	select {
	case <-e.Done():
		return true
	default:
		return false
	}
}

// Kill lets a standby take over at once, unless the test has set the Lease's duration.
func (e *engine) Kill() {
	e.ended.Store(true)
	if !e.patient || e.hasExited() {
		e.Process.Kill()
		return
	}
	_, metrics := e.fetch("/metrics")
	e.Process.Kill()
	if held := regexp.MustCompile(`leader_election_master_status{name="(.*)"} 1`).FindStringSubmatch(metrics); held != nil {
		e.w.expireLeases(held[1])
	}
}

func (e *engine) Stop() error {
	e.ended.Store(true)
	return e.Process.Stop()
}

func (e *engine) Wait() error {
	e.ended.Store(true)
	return e.Process.Wait()
}

// detach is for a caller that ends the process itself.
func (e *engine) detach() *controlplane.Process {
	e.ended.Store(true)
	return e.Process
}

func (w *world) startExactly(args ...string) *engine {
	w.t.Helper()
	log := filepath.Join(w.dir, fmt.Sprintf("engine-%d.log", shared.worlds.Add(1)))
	process, err := controlplane.StartProcess("engine", shared.binary, log, nil, args...)
	w.must(err)
	e := &engine{Process: process, w: w}
	w.engines.Store(e, true)
	w.t.Cleanup(func() {
		if e.hasExited() && !e.ended.Load() {
			w.t.Errorf("the engine exited by itself: %v", process.Wait())
		}
		process.Kill()
		text := process.Log()
		if regexp.MustCompile(`DATA RACE|panic:|fatal error:|recovered from a panic`).MatchString(text) ||
			(strings.Contains(text, "is forbidden: User") && !w.lacksPermissions) {
			w.t.Error("the engine raced, panicked or lacked a right")
		}
		if w.t.Failed() {
			w.t.Logf("the end of the engine's log:\n%s", text[max(0, len(text)-5000):])
		}
	})
	return e
}

// engine starts one, and waits until it is ready.
func (w *world) engine(flags ...string) *engine {
	w.t.Helper()
	e := w.start(flags...)
	e.awaitReady()
	return e
}

// outcome is what a command printed, and its exit status.
type outcome struct {
	stdout, stderr string
	status         int
}

// command runs the binary as the cluster's administrator.
func (w *world) command(stdin string, env []string, args ...string) outcome {
	w.t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(w.ctx, shared.binary, args...)
	cmd.Env = slices.Concat(os.Environ(), []string{
		"KUBECONFIG=" + w.cluster.Kubeconfig, "TRIMTAB_DECISION_TIMEOUT=10s", "TRIMTAB_CACHE_DIR=" + w.wasmCache(),
	}, env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			w.t.Fatal(err)
		}
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// wasmCache spares compiling one plugin again and again under the race detector.
func (w *world) wasmCache() string { return filepath.Join(w.cluster.Dir, "wasm") }

// cli runs a command in the engine's namespace, and checks its exit status.
func (w *world) cli(status int, args ...string) outcome {
	w.t.Helper()
	return w.expectStatus(status, "", []string{"TRIMTAB_NAMESPACE=" + w.home}, args...)
}

// expectStatus is command, for one whose exit status is known.
func (w *world) expectStatus(status int, stdin string, env []string, args ...string) outcome {
	w.t.Helper()
	got := w.command(stdin, env, args...)
	if got.status != status {
		w.t.Fatalf("engine %s: exit status %d, want %d\n%s%s", strings.Join(args, " "), got.status, status, got.stdout, got.stderr)
	}
	return got
}

// folder writes a module's folder or a repository, and returns its path.
func (w *world) folder(name string, content files) string {
	w.t.Helper()
	dir := filepath.Join(w.dir, fmt.Sprint(shared.worlds.Add(1)), name)
	w.must(os.MkdirAll(dir, 0o755))
	for file, text := range content {
		w.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		w.must(os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644))
	}
	return dir
}
