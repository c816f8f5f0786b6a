//go:build node

package chart

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/node"
)

const postImage = "example.com/post:v1"

// dryRunReview is what the API server would send for a dry run of creating a Service.
const dryRunReview = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
	"uid": "1", "operation": "CREATE", "dryRun": true, "namespace": "default", "name": "web",
	"kind": {"version": "v1", "kind": "Service"}, "resource": {"version": "v1", "resource": "services"},
	"object": {"metadata": {"namespace": "default", "name": "web"}, "spec": {"type": "ClusterIP", "ports": [{"port": 80}]}}}}`

// testTenantIsRefused has pods call the webhook's Service with the right path.
func testTenantIsRefused(w world, r release) {
	const namespace, refusal = "curious", "403 the caller"
	w.createNamespace(namespace, nil)
	w.must(w.cluster.BuildImage(w.ctx, node.Image{Names: []string{postImage}, Program: filepath.Join(w.built, "post")}))
	call := w.webhookCall(r)

	// A pod on the node's network has the API server's address. Its success shows that the call itself is right.
	control := postPod(metav1.NamespaceSystem, "control", call)
	control.Spec.HostNetwork = true
	w.wantText(w.runPod(control), `200 {"kind":"AdmissionReview"`)

	w.run("running pod", func(w world) {
		w.createPod(postPod(namespace, "running", []string{"sleep", "1d"}))
		w.awaitReady(namespace, "running")
		w.wantText(w.kubectl(append([]string{"exec", "--namespace", namespace, "running", "--"}, call...)...), refusal)
	})
	// The kubelet starts a pod's containers before it reports the pod's address. The engine waits only
	// a few seconds for that report, and a busy machine may take longer. So the test has several tries.
	w.run("new pod", func(w world) {
		for _, name := range []string{"first", "second", "third"} {
			answer := w.runPod(postPod(namespace, name, call))
			if strings.Contains(answer, refusal) {
				return
			}
			w.t.Logf("the %s pod was not refused: %s", name, answer)
		}
		w.t.Error("no pod was refused")
	})
}

// webhookCall returns a command that posts dryRunReview to the mutating webhook.
func (w world) webhookCall(r release) []string {
	w.t.Helper()
	service, err := w.cluster.Client.CoreV1().Services(r.name).Get(w.ctx, r.name, metav1.GetOptions{})
	w.must(err)
	hooks := w.failRules()
	i := slices.IndexFunc(hooks, func(hook webhook) bool { return hook.mutating })
	if i < 0 {
		w.t.Fatal("no mutating webhook is registered")
	}
	return []string{
		"/post",
		"--url=https://" + service.Spec.ClusterIP + *hooks[i].client.Service.Path,
		fmt.Sprintf("--server-name=%s.%s.svc", service.Name, service.Namespace),
		"--authority=" + string(hooks[i].client.CABundle),
		"--body=" + dryRunReview,
	}
}

func postPod(namespace, name string, command []string) *corev1.Pod {
	pod := shellPod(namespace, name, "")
	pod.Spec.Containers[0].Image = postImage
	pod.Spec.Containers[0].Command = command
	return pod
}
