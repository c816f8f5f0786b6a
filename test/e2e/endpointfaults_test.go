package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const stockSliceManager = "endpointslice-controller.k8s.io"

// awaitEndpoints waits until a Service's Endpoints object has exactly these ready pods, such as "a b".
// A first word "unmirrored" stands for the label that keeps the mirroring controller away.
func (w *world) awaitEndpoints(service, want string) {
	w.t.Helper()
	w.eventually(func() error {
		object, err := w.client.CoreV1().Endpoints(w.name).Get(w.ctx, service, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, subset := range object.Subsets {
			for _, address := range subset.Addresses {
				got = append(got, address.TargetRef.Name)
			}
		}
		slices.Sort(got)
		if object.Labels[discoveryv1.LabelSkipMirror] == "true" {
			got = slices.Insert(got, 0, "unmirrored")
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("the Endpoints of %s have %q; want %q", service, got, want)
		}
		return nil
	})
}

func (w *world) annotateSelector(service, selector string) {
	w.t.Helper()
	w.patchService(service, `{"metadata":{"annotations":{"`+selectorKey+`":"`+selector+`"}},"spec":{"selector":null}}`)
}

// stockSlice waits until the stock controller has a slice for a Service, and returns it.
func (w *world) stockSlice(service string) (slice discoveryv1.EndpointSlice) {
	w.t.Helper()
	w.until("stock has a slice", func() bool {
		for _, slice = range w.slicesOf(service) {
			if slice.Labels[discoveryv1.LabelManagedBy] == stockSliceManager {
				return true
			}
		}
		return false
	})
	return slice
}

func TestEndpointsStayCurrentWhenThingsGoWrong(t *testing.T) {
	t.Parallel()
	root := ownWorld(t, lenientAddresses)
	stock := root.stockEndpoints()
	root.zoneNode("n", "north")
	root.zoneNode("s", "south")
	step := func(name string, run func(w *world)) { t.Run(name, func(t *testing.T) { run(root.in(t)) }) }

	step("a converted Service keeps its Endpoints", func(w *world) {
		w.endpointEngine()
		w.readyPod("c1", "n", "app", "c")
		w.serviceSelecting("c", "spec:app=c")
		w.awaitEndpoints("c", "c1")
		before := get(w, w.client.CoreV1().Endpoints(w.name), "c")

		w.annotateSelector("c", "app=c")
		w.readyPod("c2", "n", "app", "c")
		w.deletePod("c1")
		w.awaitEndpoints("c", "unmirrored c2")
		w.awaitPublished("c", "c2")

		w.patchService("c", `{"metadata":{"annotations":null},"spec":{"selector":{"app":"c"}}}`)
		w.readyPod("c3", "n", "app", "c")
		w.awaitEndpoints("c", "c2 c3")
		equal(w, "the object", before.UID, get(w, w.client.CoreV1().Endpoints(w.name), "c").UID)

		w.annotateSelector("c", "app=c")
		w.awaitEndpoints("c", "unmirrored c2 c3")
		w.patchService("c", `{"metadata":{"annotations":null}}`)
		awaitGone(w, w.client.CoreV1().Endpoints(w.name), "c")
	})

	step("pods leave while the selector has a typo", func(w *world) {
		e := w.endpointEngine()
		for _, pod := range []string{"t1", "t2", "t3"} {
			w.readyPod(pod, "n", "app", "t")
		}
		w.serviceSelecting("t", "app=t")
		w.serviceSelecting("t-converted", "spec:app=t")
		for _, service := range []string{"t", "t-converted"} {
			w.awaitPublished(service, "t1 t2 t3")
			w.annotateSelector(service, "app: t")
			w.awaitEvent(w.name, service, "InvalidSelector")
		}
		w.deletePod("t1")
		w.awaitPublished("t", "t2 t3")
		w.awaitPublished("t-converted", "t2 t3")

		e.Kill()
		w.deletePod("t2")
		w.readyPod("t2", "n", "app", "another")
		w.endpointEngine()
		w.setReady("t3", false)
		w.awaitPublished("t", "t3(unready)")
		w.awaitEndpoints("t", "unmirrored")
		w.setReady("t3", true)
		w.awaitPublished("t", "t3")
	})

	step("an address that no slice may hold keeps out only its pod", func(w *world) {
		w.endpointEngine()
		for name, address := range map[string]string{"a1": "10.244.009.1", "a2": "::ffff:10.244.9.2", "a3": "169.254.9.3"} {
			pod := newPod(name, "", "app", "a")
			pod.Spec.NodeName = "n"
			create(w, w.pods(), pod)
			w.must(w.patchPod(name, `{"status":{"phase":"Running","podIP":"`+address+`","conditions":[{"type":"Ready","status":"True"}]}}`,
				"status"))
		}
		w.serviceSelecting("a", "app=a")
		w.awaitPublished("a", "a1 a2")
		w.contains(w.slicesOf("a")[0].String(), "10.244.9.1", "[10.244.9.2]")
		w.awaitEvent(w.name, "a", "InvalidPodIP", "a3", "status.podIPs")
	})

	step("pods leave while new slices are refused", func(w *world) {
		w.endpointEngine("--max-endpoints-per-slice=1")
		w.readyPod("r1", "n", "app", "r")
		w.serviceSelecting("r", "app=r")
		w.awaitPublished("r", "r1")
		w.denyEngineWrites("CREATE", "endpointslices")
		w.readyPod("r2", "n", "app", "r")
		w.awaitEvent(w.name, "r", "FailedToUpdateEndpointSlices", denialMessage)
		w.setReady("r1", false)
		w.awaitPublished("r", "r1(unready)")
		w.awaitEndpoints("r", "unmirrored r2")
	})

	step("refused deletes are reported", func(w *world) {
		w.endpointEngine()
		w.serviceSelecting("d", "app=d")
		w.awaitPublished("d", "")
		w.denyEngineWrites("DELETE", "endpointslices, endpoints")
		w.patchService("d", `{"metadata":{"annotations":null}}`)
		w.awaitEvent(w.name, "d", "delete EndpointSlice", denialMessage)
		w.awaitEvent(w.name, "d", "delete the Endpoints", denialMessage)
	})

	step("a stale Service deletes nothing of stock's", func(w *world) {
		p := w.proxy()
		w.endpointEngine(p.flag)
		w.readyPod("s1", "n", "app", "s")
		w.serviceSelecting("s", "app=s")
		w.awaitPublished("s", "s1")

		defer p.stall("services")()
		deletes := func() int {
			return p.written("DELETE /apis/discovery.k8s.io/v1/namespaces/" + w.name + "/endpointslices/s-")
		}
		w.patchService("s", `{"metadata":{"annotations":null},"spec":{"selector":{"app":"s"}}}`)
		w.stockSlice("s")
		// Each of these takes a pass by the engine, which still has the old Service.
		w.setReady("s1", false)
		w.awaitPublished("s", "s1(unready) s1(unready)")
		w.setReady("s1", true)
		w.awaitPublished("s", "s1 s1")
		w.awaitEndpoints("s", "s1")
		equal(w, "deleted slices", 0, deletes())
	})

	step("a Service that can get no new slice keeps stock's", func(w *world) {
		w.endpointEngine()
		w.readyPod("g1", "n", "app", "g")
		w.serviceSelecting("g", "spec:app=g", func(s *corev1.Service) { s.Finalizers = []string{"example.com/wait"} })
		w.awaitEndpoints("g", "g1")
		slice := w.stockSlice("g")
		w.must(w.services().Delete(w.ctx, "g", metav1.DeleteOptions{}))
		w.annotateSelector("g", "app=g")
		w.awaitEndpoints("g", "unmirrored g1")
		get(w, w.client.DiscoveryV1().EndpointSlices(w.name), slice.Name)
	})

	step("changes wait for stock's batch periods", func(w *world) {
		w.readyPod("b1", "n", "app", "b")
		w.serviceSelecting("b", "app=b")
		w.serviceSelecting("b-edited", "app=b")
		e := w.endpointEngine("--concurrent-endpoint-syncs=1", "--endpointslice-updates-batch-period=1h", "--endpoint-updates-batch-period=2h")
		w.awaitEndpoints("b", "unmirrored b1")
		w.awaitEndpoints("b-edited", "unmirrored b1")
		e.awaitIdle("endpoint_slice", "endpoint")

		// An edit of a Service does not wait, so it shows when the engine has heard of the pod.
		w.setReady("b1", false)
		w.until("the edited Service has the change", func() bool {
			w.patchService("b-edited", fmt.Sprintf(`{"metadata":{"annotations":{"edit":"%d"}}}`, shared.worlds.Add(1)))
			return !*w.slicesOf("b-edited")[0].Endpoints[0].Conditions.Ready
		})
		e.awaitIdle("endpoint_slice", "endpoint")
		w.awaitPublished("b", "b1")
		w.awaitEndpoints("b-edited", "unmirrored b1")
	})

	step("drain-zone leaves local traffic alone", func(w *world) {
		w.endpointEngine()
		w.readyPod("z1", "n", "app", "z")
		w.readyPod("z2", "s", "app", "z")
		w.cli(0, "push", checkout+"/policies/drain-zone")
		w.serviceSelecting("z-cluster", "app=z")
		w.serviceSelecting("z-internal", "app=z", func(s *corev1.Service) {
			s.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
		})
		w.serviceSelecting("z-external", "app=z", func(s *corev1.Service) {
			s.Spec.Type, s.Spec.ExternalTrafficPolicy = corev1.ServiceTypeNodePort, corev1.ServiceExternalTrafficPolicyLocal
		})
		w.awaitPublished("z-cluster", "z2")
		w.awaitPublished("z-internal", "z1 z2")
		w.awaitPublished("z-external", "z1 z2")
	})

	step("uninstall keeps what stock has not replaced", func(w *world) {
		e := w.endpointEngine()
		w.readyPod("u1", "s", "app", "u")
		w.serviceSelecting("u", "app=u")
		w.awaitPublished("u", "u1")
		e.awaitIdle("endpoint")
		w.must(e.Stop())
		stock.Kill()
		w.patchService("u", `{"spec":{"selector":{"app":"u"}}}`)
		// The engines that earlier steps killed would pass for running ones.
		w.kubectl("", "-n", w.home, "delete", "leases", "--all")
		w.contains(w.cli(0, "uninstall").stdout, "the stock controller has no slice for Service u", "Endpoints "+w.name+"/z-cluster")
		equal(w, "slices", 1, len(w.slicesOf("u")))
	})
}
