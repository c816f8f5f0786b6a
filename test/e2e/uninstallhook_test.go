package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// runHook runs the command of the chart's hook under its ServiceAccount, as a kubelet would.
func (w *world) runHook(release string) outcome {
	w.t.Helper()
	pod := get(w, w.client.BatchV1().Jobs(w.home), release+"-uninstall").Spec.Template.Spec
	kubeconfig, err := w.cluster.KubeconfigFor(w.ctx, w.home, pod.ServiceAccountName)
	w.must(err)
	// The Job has retries too. Its first pod may start before the API server has seen the roles.
	var got outcome
	w.eventually(func() error {
		if got = w.command("", []string{"KUBECONFIG=" + kubeconfig}, pod.Containers[0].Args...); got.status != 0 {
			return fmt.Errorf("the hook failed: %+v", got)
		}
		return nil
	})
	return got
}

// uninstallWithHook runs helm uninstall, and returns what its hook printed.
func (w *world) uninstallWithHook(release string) string {
	w.t.Helper()
	uninstalled := make(chan error, 1)
	go func() { uninstalled <- errorOf(w.helm("uninstall", release, "-n", w.home)) }()
	job := release + "-uninstall"
	w.eventually(func() error { return errorOf(w.client.BatchV1().Jobs(w.home).Get(w.ctx, job, metav1.GetOptions{})) })
	printed := w.runHook(release).stdout

	atHome := *w
	atHome.name = w.home
	const succeeded = true
	atHome.finishJob(job, 1, succeeded)
	w.must(<-uninstalled)
	return printed
}

func TestHelmUninstallAloneRestoresTolerations(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	nodes := nodeWorld{world: w}
	w.mustHelm("install", "trimtab", chart)
	e := w.startInstalledEngine("trimtab")
	w.zoneNode("n", "north")
	w.readyPod("kept", "n")
	w.activateAnswer("eviction.pod", `{"never": true}`)
	nodes.awaitTolerations("kept", "ever ever")
	w.policyQuota("q", "hard: {pods: 1}")

	// Some tools apply a chart's hooks with its other manifests.
	hooks := w.mustHelm("get", "hooks", "trimtab")
	w.kubectl(hooks, "create", "-f", "-")
	w.contains(w.runHook("trimtab").stderr, "Deployment "+w.home+"/trimtab exists, so nothing was changed")
	w.kubectl(hooks, "delete", "-f", "-")

	// A tenant's workload that looks like the release's must not stop the hook.
	w.engineLookalike("Deployment", "default", "--instance=trimtab")

	// A sidecar shares the namespace, and stays. No garbage collector runs, so only the hook can delete the webhooks.
	d := w.driver(csidriver.Options{})
	w.engine(d.replaceSidecarFlags()...).awaitLead()
	w.must(e.Stop())
	w.contains(w.uninstallWithHook("trimtab"), "restore its tolerations", ", 0 failed")
	nodes.awaitTolerations("kept", "300 300")
	w.eventually(func() error { return w.tryPod(newPod("", "")) })
	equal(w, "what is left of the release", "", w.kubectl("", "-n", w.home, "get", "-o", "name",
		"secrets,jobs,validatingwebhookconfigurations,mutatingwebhookconfigurations"))
	get(w, w.client.CoordinationV1().Leases(w.home), "trimtab-leader-"+d.name)
}
