//go:build node

package chart

import (
	"fmt"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// testTraffic converts a Service to the engine, swaps its module and converts it back, while a visitor sends requests.
func testTraffic(w world, r release) {
	const namespace = "shop"
	w.createNamespace(namespace, nil)
	w.startWebPods(namespace, "blue", "green", "red")
	w.push(r, "colour", colourModule("blue"))

	w.apply(namespace, `
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]`)
	service, err := w.cluster.Client.CoreV1().Services(namespace).Get(w.ctx, "web", metav1.GetOptions{})
	w.must(err)
	w.must(checkChosenByModule(service))
	address := service.Spec.ClusterIP
	visitor := w.visit(address)
	visitor.awaitOnly("blue", "green", "red")

	w.kubectl("annotate", "--namespace", namespace, "service", "web", "trimtab.dev/selector=app=web")
	w.kubectl("patch", "--namespace", namespace, "service", "web", "--patch", `{"spec": {"selector": null}}`)
	w.awaitSlicesManagedBy(namespace, "endpoints.trimtab.dev")
	visitor.awaitOnly("blue")
	converted := visitor.count()

	// kube-proxy has other rules for a pod than for the node, where the visitor runs.
	answers := w.runPod(shellPod(namespace, "client", "for i in $(seq 20); do wget -qO- http://"+address+"; done"))
	if want := strings.Repeat("blue\n", 20); answers != want {
		w.t.Errorf("a pod's requests reached %q, want only blue", answers)
	}
	visitor.wantOnlySince(converted, "blue")

	// If the built-in rule decided for a moment during the swap, red would get requests.
	w.push(r, "colour", colourModule("green"))
	visitor.awaitOnly("green")
	visitor.wantOnlySince(converted, "blue", "green")

	w.kubectl("patch", "--namespace", namespace, "service", "web", "--patch", `{"spec": {"selector": {"app": "web"}}}`)
	w.kubectl("annotate", "--namespace", namespace, "service", "web", "trimtab.dev/selector-")
	w.awaitSlicesManagedBy(namespace, "endpointslice-controller.k8s.io")
	visitor.awaitOnly("blue", "green", "red")
	visitor.stop()
	w.t.Logf("%d requests were answered", visitor.count())
}

func (w world) awaitSlicesManagedBy(namespace, manager string) {
	w.t.Helper()
	w.await("every slice is managed by "+manager, func() error {
		list, err := w.cluster.Client.DiscoveryV1().EndpointSlices(namespace).List(w.ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var managers []string
		for _, slice := range list.Items {
			managers = append(managers, slice.Labels[discoveryv1.LabelManagedBy])
		}
		if !slices.Equal(slices.Compact(managers), []string{manager}) {
			return fmt.Errorf("their managers are %v", managers)
		}
		return nil
	})
}
