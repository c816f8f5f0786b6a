//go:build node

package chart

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trimtab/trimtab/test/node"
)

// patience is how long any one condition may take. It is generous, because the machine may be busy.
const patience = 3 * time.Minute

// world is one test's view of the cluster. Its methods fail that test.
type world struct {
	t       *testing.T
	ctx     context.Context
	cluster *node.Cluster
	built   string // the folder that build wrote to
}

// startWorld starts the cluster, and gives it the images of both versions.
func startWorld(t *testing.T, built string) world {
	cluster, err := node.Start(t.Context(), node.Options{
		Progress: os.Stderr,
		// No server has this address, and no pod looks up a name. Without one, every pod gets warning Events.
		KubeletArgs: []string{"--cluster-dns=10.96.0.10"},
		// By default kube-proxy gathers changes for a second, which would hide a shorter gap in a Service's endpoints.
		KubeProxyArgs: []string{"--iptables-min-sync-period=0s"},
	})
	if err != nil {
		t.Fatal(err)
	}
	w := world{t: t, ctx: t.Context(), cluster: cluster, built: built}
	w.keepPodLogs()
	w.reportNodeOnFailure()

	var loads errgroup.Group
	loads.Go(func() error { return cluster.LoadImage(w.ctx, currentVersion(built).archive()) })
	loads.Go(func() error { return cluster.LoadImage(w.ctx, previousVersion(built).archive()) })
	w.must(loads.Wait())
	return w
}

// run runs a subtest, and reports whether it passed.
func (w world) run(name string, test func(world)) bool {
	return w.t.Run(name, func(t *testing.T) {
		test(world{t: t, ctx: t.Context(), cluster: w.cluster, built: w.built})
	})
}

// runParallel queues a subtest. All such subtests start together, when the calling test's function has returned.
func (w world) runParallel(name string, test func(world)) {
	w.run(name, func(w world) {
		w.t.Parallel()
		test(w)
	})
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// await returns once check returns nil. Until then, check's error says what is still wrong.
func (w world) await(what string, check func() error) {
	w.t.Helper()
	began := time.Now()
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > patience {
			w.t.Fatalf("waited %s until %s: %v", patience, what, err)
		}
		<-ticker.C
	}
	w.t.Logf("%s (after %s)", what, time.Since(began).Round(100*time.Millisecond))
}

func (w world) kubectl(args ...string) string {
	w.t.Helper()
	output, err := w.cluster.Kubectl(w.ctx, "", args...)
	w.must(err)
	return strings.TrimSpace(output)
}

// apply applies a manifest, which is given as for fmt.Sprintf.
func (w world) apply(namespace, format string, args ...any) {
	w.t.Helper()
	_, err := w.cluster.Kubectl(w.ctx, fmt.Sprintf(format, args...), "apply", "--namespace", namespace, "--filename", "-")
	w.must(err)
}

func (w world) wantText(text, want string) {
	w.t.Helper()
	if !strings.Contains(text, want) {
		w.t.Errorf("want %q in:\n%s", want, text)
	}
}
