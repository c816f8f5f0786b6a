package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// createReadyPods makes n ready pods on the nodes n0 to n2. shape may change each first.
func (w *world) createReadyPods(n int, shape func(i int, pod *corev1.Pod)) {
	w.t.Helper()
	for i := range 3 {
		w.zoneNode(fmt.Sprint("n", i), []string{"north", "south", "west"}[i])
	}
	w.inParallel(n, func(i int) error {
		if i > 0 && i%10_000 == 0 {
			fmt.Printf("made %d of %d pods\n", i, n)
		}
		pod := newPod(fmt.Sprint("p", i), "100m", "app", "web")
		pod.Namespace, pod.Spec.NodeName = w.name, fmt.Sprint("n", i%3)
		pod.Status = corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}
		shape(i, pod)
		pods := w.client.CoreV1().Pods(pod.Namespace)
		made, err := pods.Create(w.ctx, pod, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		pod.Status.PodIP, pod.Status.QOSClass = fmt.Sprintf("10.%d.%d.%d", 128+i/62500, i/250%250, i%250+1), made.Status.QOSClass
		made.Status = pod.Status
		return errorOf(pods.UpdateStatus(w.ctx, made, metav1.UpdateOptions{}))
	})
}

func median[T time.Duration | float64](all []T) T {
	return slices.Sorted(slices.Values(all))[len(all)/2]
}

// BenchmarkOnePodOf5000 times a pod's change until its slice shows it.
func BenchmarkOnePodOf5000(b *testing.B) {
	const pods, changes = 5000, 30
	w := endpointWorld(b)
	w.createReadyPods(pods, func(int, *corev1.Pod) {})
	w.serviceSelecting("web", "spec:app=web", func(s *corev1.Service) { s.Annotations["trimtab.dev/same-zone"] = "true" })
	measure := func(name string, count int, settle func()) {
		w.until("all are published", func() (done bool) {
			found := 0
			for _, slice := range w.slicesOf("web") {
				found += len(slice.Endpoints)
			}
			return found == count
		})
		settle()
		client := w.client.DiscoveryV1().EndpointSlices(w.name)
		now, err := client.List(w.ctx, metav1.ListOptions{Limit: 1})
		w.must(err)
		events, err := client.Watch(w.ctx, metav1.ListOptions{ResourceVersion: now.ResourceVersion})
		w.must(err)
		defer events.Stop()
		var took []time.Duration
		before := w.requests("endpointslices")
		for i := range changes {
			pod, ready, start := fmt.Sprint("p", 1+i/2*300), i%2 == 1, time.Now()
			w.setReady(pod, ready)
			for event := range events.ResultChan() {
				if slices.ContainsFunc(event.Object.(*discoveryv1.EndpointSlice).Endpoints, func(e discoveryv1.Endpoint) bool {
					return e.TargetRef.Name == pod && *e.Conditions.Ready == ready
				}) {
					break
				}
			}
			took = append(took, time.Since(start))
			settle()
		}
		b.ReportMetric(median(took).Seconds()*1000, name+"-ms")
		b.ReportMetric(float64(w.requests("endpointslices")-before)/changes, name+"-writes")
	}
	stock := w.stockEndpoints()
	// Stock says nothing of when it has finished the last change, so give it time.
	measure("stock", pods, func() { <-time.After(300 * time.Millisecond) })
	stock.Kill()
	e := w.endpointEngine("--replace=endpoints")
	settle := func() { e.awaitIdle("endpoint_slice", "endpoint") }
	measure("plain", pods, settle)
	w.cli(0, "push", "--name=m", checkout+"/plugins/same-zone")
	measure("wasm", pods, settle)
	w.cli(0, "push", "--name=m", checkout+"/policies/drain-zone")
	measure("rego", pods-(pods+2)/3, settle)
}
