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

// hasEndpoints waits until a Service's Endpoints object has exactly these ready pods, such as "a b".
// A first word "unmirrored" stands for the label that keeps the mirroring controller away.
func (w *world) hasEndpoints(service, want string) {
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
		w.serving("c1", "n", "app", "c")
		w.selecting("c", "spec:app=c")
		w.hasEndpoints("c", "c1")
		before := get(w, w.client.CoreV1().Endpoints(w.name), "c")

		w.annotateSelector("c", "app=c")
		w.serving("c2", "n", "app", "c")
		w.dropPod("c1")
		w.hasEndpoints("c", "unmirrored c2")
		w.publishes("c", "c2")

		w.patchService("c", `{"metadata":{"annotations":null},"spec":{"selector":{"app":"c"}}}`)
		w.serving("c3", "n", "app", "c")
		w.hasEndpoints("c", "c2 c3")
		equal(w, "the object", before.UID, get(w, w.client.CoreV1().Endpoints(w.name), "c").UID)

		w.annotateSelector("c", "app=c")
		w.hasEndpoints("c", "unmirrored c2 c3")
		w.patchService("c", `{"metadata":{"annotations":null}}`)
		gone(w, w.client.CoreV1().Endpoints(w.name), "c")
	})

	step("pods leave while the selector has a typo", func(w *world) {
		e := w.endpointEngine()
		for _, pod := range []string{"t1", "t2", "t3"} {
			w.serving(pod, "n", "app", "t")
		}
		w.selecting("t", "app=t")
		w.selecting("t-converted", "spec:app=t")
		for _, service := range []string{"t", "t-converted"} {
			w.publishes(service, "t1 t2 t3")
			w.annotateSelector(service, "app: t")
			w.event(w.name, service, "InvalidSelector")
		}
		w.dropPod("t1")
		w.publishes("t", "t2 t3")
		w.publishes("t-converted", "t2 t3")

		e.Kill()
		w.dropPod("t2")
		w.serving("t2", "n", "app", "another")
		w.endpointEngine()
		w.setReady("t3", false)
		w.publishes("t", "t3(unready)")
		w.hasEndpoints("t", "unmirrored")
		w.setReady("t3", true)
		w.publishes("t", "t3")
	})

	step("an address that no slice may hold keeps out only its pod", func(w *world) {
		w.endpointEngine()
		for name, address := range map[string]string{"a1": "10.244.009.1", "a2": "::ffff:10.244.9.2", "a3": "169.254.9.3"} {
			pod := worker(name, "", "app", "a")
			pod.Spec.NodeName = "n"
			create(w, w.pods(), pod)
			w.must(w.patchPod(name, `{"status":{"phase":"Running","podIP":"`+address+`","conditions":[{"type":"Ready","status":"True"}]}}`,
				"status"))
		}
		w.selecting("a", "app=a")
		w.publishes("a", "a1 a2")
		w.contains(w.slicesOf("a")[0].String(), "10.244.9.1", "[10.244.9.2]")
		w.event(w.name, "a", "InvalidPodIP", "a3", "status.podIPs")
	})

	step("pods leave while new slices are refused", func(w *world) {
		w.endpointEngine("--max-endpoints-per-slice=1")
		w.serving("r1", "n", "app", "r")
		w.selecting("r", "app=r")
		w.publishes("r", "r1")
		w.denyEngineWrites("CREATE", "endpointslices")
		w.serving("r2", "n", "app", "r")
		w.event(w.name, "r", "FailedToUpdateEndpointSlices", denialMessage)
		w.setReady("r1", false)
		w.publishes("r", "r1(unready)")
		w.hasEndpoints("r", "unmirrored r2")
	})

	step("refused deletes are reported", func(w *world) {
		w.endpointEngine()
		w.selecting("d", "app=d")
		w.publishes("d", "")
		w.denyEngineWrites("DELETE", "endpointslices, endpoints")
		w.patchService("d", `{"metadata":{"annotations":null}}`)
		w.event(w.name, "d", "delete EndpointSlice", denialMessage)
		w.event(w.name, "d", "delete the Endpoints", denialMessage)
	})

	step("a stale Service deletes nothing of stock's", func(w *world) {
		p := w.proxy()
		w.endpointEngine(p.flag)
		w.serving("s1", "n", "app", "s")
		w.selecting("s", "app=s")
		w.publishes("s", "s1")

		defer p.stall("services")()
		deletes := func() int {
			return p.written("DELETE /apis/discovery.k8s.io/v1/namespaces/" + w.name + "/endpointslices/s-")
		}
		w.patchService("s", `{"metadata":{"annotations":null},"spec":{"selector":{"app":"s"}}}`)
		w.stockSlice("s")
		// Each of these takes a pass by the engine, which still has the old Service.
		w.setReady("s1", false)
		w.publishes("s", "s1(unready) s1(unready)")
		w.setReady("s1", true)
		w.publishes("s", "s1 s1")
		w.hasEndpoints("s", "s1")
		equal(w, "deleted slices", 0, deletes())
	})

	step("a Service that can get no new slice keeps stock's", func(w *world) {
		w.endpointEngine()
		w.serving("g1", "n", "app", "g")
		w.selecting("g", "spec:app=g", func(s *corev1.Service) { s.Finalizers = []string{"example.com/wait"} })
		w.hasEndpoints("g", "g1")
		slice := w.stockSlice("g")
		w.must(w.services().Delete(w.ctx, "g", metav1.DeleteOptions{}))
		w.annotateSelector("g", "app=g")
		w.hasEndpoints("g", "unmirrored g1")
		get(w, w.client.DiscoveryV1().EndpointSlices(w.name), slice.Name)
	})

	step("changes wait for stock's batch periods", func(w *world) {
		w.serving("b1", "n", "app", "b")
		w.selecting("b", "app=b")
		w.selecting("b-edited", "app=b")
		e := w.endpointEngine("--concurrent-endpoint-syncs=1", "--endpointslice-updates-batch-period=1h", "--endpoint-updates-batch-period=2h")
		w.hasEndpoints("b", "unmirrored b1")
		w.hasEndpoints("b-edited", "unmirrored b1")
		e.idle("endpoint_slice", "endpoint")

		// An edit of a Service does not wait, so it shows when the engine has heard of the pod.
		w.setReady("b1", false)
		w.until("the edited Service has the change", func() bool {
			w.patchService("b-edited", fmt.Sprintf(`{"metadata":{"annotations":{"edit":"%d"}}}`, shared.worlds.Add(1)))
			return !*w.slicesOf("b-edited")[0].Endpoints[0].Conditions.Ready
		})
		e.idle("endpoint_slice", "endpoint")
		w.publishes("b", "b1")
		w.hasEndpoints("b-edited", "unmirrored b1")
	})

	step("drain-zone leaves local traffic alone", func(w *world) {
		w.endpointEngine()
		w.serving("z1", "n", "app", "z")
		w.serving("z2", "s", "app", "z")
		w.cli(0, "push", checkout+"/policies/drain-zone")
		w.selecting("z-cluster", "app=z")
		w.selecting("z-internal", "app=z", func(s *corev1.Service) {
			s.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
		})
		w.selecting("z-external", "app=z", func(s *corev1.Service) {
			s.Spec.Type, s.Spec.ExternalTrafficPolicy = corev1.ServiceTypeNodePort, corev1.ServiceExternalTrafficPolicyLocal
		})
		w.publishes("z-cluster", "z2")
		w.publishes("z-internal", "z1 z2")
		w.publishes("z-external", "z1 z2")
	})

	step("uninstall keeps what stock has not replaced", func(w *world) {
		e := w.endpointEngine()
		w.serving("u1", "s", "app", "u")
		w.selecting("u", "app=u")
		w.publishes("u", "u1")
		e.idle("endpoint")
		w.must(e.Stop())
		stock.Kill()
		w.patchService("u", `{"spec":{"selector":{"app":"u"}}}`)
		// The engines that earlier steps killed would pass for running ones.
		w.kubectl("", "-n", w.home, "delete", "leases", "--all")
		w.contains(w.cli(0, "uninstall").stdout, "the stock controller has no slice for Service u", "Endpoints "+w.name+"/z-cluster")
		equal(w, "slices", 1, len(w.slicesOf("u")))
	})
}
