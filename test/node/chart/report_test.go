//go:build node

package chart

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// keptLogs has a file NAMESPACE_POD_UID_CONTAINER_RESTART.log for every container that has run.
const keptLogs = "/var/log/kept"

// keepPodLogs links to containers' logs until the test ends. The kubelet deletes a log
// with its pod, and a failure in a rollout is often explained by a pod that has gone.
func (w world) keepPodLogs() {
	w.must(os.Mkdir(keptLogs, 0o755))
	w.repeat(500*time.Millisecond, func(context.Context) error {
		linkPodLogs()
		return nil
	})
}

func linkPodLogs() {
	const podLogs = "/var/log/pods/"
	paths, _ := filepath.Glob(podLogs + "*/*/*.log") // fails only on a malformed pattern
	for _, path := range paths {
		name := strings.ReplaceAll(strings.TrimPrefix(path, podLogs), "/", "_")
		_ = os.Link(path, filepath.Join(keptLogs, name)) // fails if it is linked already, or has just gone
	}
}

// reportOnFailure prints a namespace's objects, Events and container logs if the test fails.
func (w world) reportOnFailure(namespace string) {
	w.t.Cleanup(func() {
		if !w.t.Failed() {
			return
		}
		// The test's own context has ended by now.
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		for _, args := range [][]string{
			{"get", "pods,jobs,persistentvolumeclaims,endpointslices", "--output=wide"},
			{"events"},
		} {
			output, err := w.cluster.Kubectl(ctx, "", append(args, "--namespace", namespace)...)
			if err != nil {
				output = err.Error()
			}
			if output != "" {
				w.t.Logf("kubectl %s in %s:\n%s", args[0], namespace, lastLines(output, 40))
			}
		}
		linkPodLogs()
		w.reportFiles(filepath.Join(keptLogs, namespace+"_*"), 40)
	})
}

// reportNodeOnFailure prints the end of each Kubernetes program's log if the test fails.
func (w world) reportNodeOnFailure() {
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.reportFiles(filepath.Join(w.cluster.Dir, "*.log"), 10)
		}
	})
}

func (w world) reportFiles(pattern string, lines int) {
	paths, _ := filepath.Glob(pattern) // fails only on a malformed pattern
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			content = []byte(err.Error())
		}
		if len(content) > 0 {
			w.t.Logf("%s ends:\n%s", filepath.Base(path), lastLines(string(content), lines))
		}
	}
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
