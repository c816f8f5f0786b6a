//go:build release

package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/test/controlplane"
)

// installed is an engine that runs on a cluster of its own.
type installed struct {
	t       *testing.T
	cluster *controlplane.Cluster
}

// doMainJob follows examples/first-module with a binary, in a folder outside the checkout.
func doMainJob(t *testing.T, binary string) installed {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(checkout+"/examples/first-module")))
	if got := run(t, dir, nil, binary, "version"); !strings.HasPrefix(got, "trimtab "+version+",") {
		t.Errorf("engine version prints %q; want %s", got, version)
	}
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{
		Controllers: []string{"persistentvolume-binder-controller"}, ControllerManagerArgs: []string{"--pvclaimbinder-sync-period=2s"},
	})
	must(t, err)
	t.Cleanup(cluster.Stop)
	t.Chdir(dir)
	e := installed{t, cluster}
	e.kubectl("create", "namespace", "trimtab")
	env := []string{"KUBECONFIG=" + cluster.Kubeconfig, "TRIMTAB_DECISION_TIMEOUT=10s"}
	engine, err := controlplane.StartProcess("engine", binary, filepath.Join(dir, "log"),
		env, "run", "--hostpath-root", filepath.Join(dir, "volumes"))
	must(t, err)
	t.Cleanup(func() {
		if engine.Kill(); t.Failed() {
			t.Log(engine.Log())
		}
	})

	e.kubectl("-n", "trimtab", "wait", "--for=create", "lease/trimtab-leader-default", "--timeout=2m")
	run(t, dir, env, binary, "push", "keep-databases")
	e.kubectl("apply", "-f", "class.yaml")
	claim := e.kubectl("create", "-f", "claim.yaml", "-o", "name")
	e.kubectl("wait", claim, "--for=jsonpath={.status.phase}=Bound", "--timeout=2m")
	volume := e.kubectl("get", claim, "-o", "jsonpath={.spec.volumeName}")
	policy, path, _ := strings.Cut(e.kubectl("get", "pv", volume,
		"-o", "jsonpath={.spec.persistentVolumeReclaimPolicy} {.spec.hostPath.path}"), " ")
	if _, err := os.Stat(path); err != nil || policy != "Retain" {
		t.Errorf("the volume at %q has the policy %s (%v); want a folder, and the module's Retain", path, policy, err)
	}
	return e
}

func (e installed) kubectl(args ...string) string {
	e.t.Helper()
	output, err := e.cluster.Kubectl(e.t.Context(), "", args...)
	must(e.t, err)
	return strings.TrimSpace(output)
}
