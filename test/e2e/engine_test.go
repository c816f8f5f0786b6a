package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trimtab/trimtab/test/controlplane"
)

// engine is a process of `engine run`.
type engine struct {
	*controlplane.Process
	w *world
}

// start does not wait. Later flags override the ones that it gives.
func (w *world) start(flags ...string) *engine {
	w.t.Helper()
	w.grantFor(flags)
	args := append([]string{
		"run", "--kubeconfig", w.kubeconfig, "--namespace", w.home, "--metrics-address=127.0.0.1:0",
		// Other tests share the cores, and none of these is about speed.
		"--decision-timeout=10s", "--leader-elect=false", "--retry-interval-start=10ms", "--retry-interval-max=200ms",
	}, flags...)
	return w.startExactly(args...)
}

func (w *world) startExactly(args ...string) *engine {
	w.t.Helper()
	log := filepath.Join(w.dir, fmt.Sprintf("engine-%d.log", shared.worlds.Add(1)))
	process, err := controlplane.StartProcess("engine", shared.binary, log, nil, args...)
	w.must(err)
	w.t.Cleanup(func() {
		process.Kill()
		text := process.Log()
		if regexp.MustCompile(`DATA RACE|panic:|fatal error:`).MatchString(text) || (strings.Contains(text, "is forbidden: User") && !w.lacksRights) {
			w.t.Error("the engine raced, panicked or lacked a right")
		}
		if w.t.Failed() {
			w.t.Logf("the end of the engine's log:\n%s", text[max(0, len(text)-5000):])
		}
	})
	return &engine{Process: process, w: w}
}

// engine starts one, and waits until it is ready.
func (w *world) engine(flags ...string) *engine {
	w.t.Helper()
	e := w.start(flags...)
	e.logs("msg=ready")
	return e
}

func (e *engine) logs(text string) {
	e.w.t.Helper()
	e.w.until("the engine logs "+text, func() bool {
		select {
		case <-e.Done():
			if !strings.Contains(e.Log(), text) {
				e.w.t.Fatalf("the engine has stopped, and never logged %s", text)
			}
		default:
		}
		return strings.Contains(e.Log(), text)
	})
}

func (e *engine) fetch(path string) (int, string) {
	e.w.t.Helper()
	e.logs(`probes" address=`)
	address := regexp.MustCompile(`probes" address=(\S+)`).FindStringSubmatch(e.Log())[1]
	response, err := http.Get("http://" + address + path)
	e.w.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	e.w.must(err)
	return response.StatusCode, string(body)
}

// metric waits for a line of /metrics that matches a regular expression.
func (e *engine) metric(pattern string) {
	e.w.t.Helper()
	e.w.until("/metrics has "+pattern, func() bool {
		_, text := e.fetch("/metrics")
		return regexp.MustCompile("(?m)^" + pattern + "$").MatchString(text)
	})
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
	cmd.Env = slices.Concat(os.Environ(), []string{"KUBECONFIG=" + w.cluster.Kubeconfig, "TRIMTAB_DECISION_TIMEOUT=10s", "TRIMTAB_CACHE_DIR=" + w.wasmCache()}, env)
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
	got := w.command("", []string{"TRIMTAB_NAMESPACE=" + w.home}, args...)
	if got.status != status {
		w.t.Fatalf("engine %s: exit status %d, want %d\n%s%s", strings.Join(args, " "), got.status, status, got.stdout, got.stderr)
	}
	return got
}

// folder writes a module's folder, and returns its path.
func (w *world) folder(name string, content files) string {
	w.t.Helper()
	dir := filepath.Join(w.dir, fmt.Sprint(shared.worlds.Add(1)), name)
	w.must(os.MkdirAll(dir, 0o755))
	for file, text := range content {
		w.must(os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644))
	}
	return dir
}
