package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/trimtab/trimtab/test/controlplane"
)

func TestAnnotatedServicesBesideStock(t *testing.T) {
	t.Parallel()
	root := endpointWorld(t)
	root.stockEndpoints()
	p := root.proxy()
	e := root.endpointEngine(p.flag)
	root.zoneNode("n", "north")
	step := func(name string, run func(w *world)) { t.Run(name, func(t *testing.T) { run(root.in(t)) }) }

	step("a set selector, and one that does not parse", func(w *world) {
		for _, version := range []string{"v1", "v2", "v3"} {
			w.readyPod(version, "n", "version", version)
		}
		w.serviceSelecting("sets", "version in (v1,v2)")
		w.awaitPublished("sets", "v1 v2")
		equal(w, "the manager", "endpoints.trimtab.dev", w.slicesOf("sets")[0].Labels[discoveryv1.LabelManagedBy])
		for selector, message := range map[string]string{"version in (v1": "expected", " ": "every pod"} {
			w.patchService("sets", `{"metadata":{"annotations":{"`+selectorKey+`":"`+selector+`"}}}`)
			w.awaitEvent(w.name, "sets", "InvalidSelector", message)
			w.awaitPublished("sets", "v1 v2")
		}
		w.patchService("sets", `{"metadata":{"annotations":{"`+selectorKey+`":"version,version!=v1"}}}`)
		w.awaitPublished("sets", "v2 v3")
		w.must(w.client.DiscoveryV1().EndpointSlices(w.name).Delete(w.ctx, w.slicesOf("sets")[0].Name, metav1.DeleteOptions{}))
		w.awaitPublished("sets", "v2 v3")
		w.patchService("sets", `{"metadata":{"annotations":null}}`)
		w.until("our slices are gone", func() bool { return len(w.slicesOf("sets")) == 0 })
	})

	step("a missing node holds up only its pod", func(w *world) {
		for name, node := range map[string]string{"m1": "n", "m2": "n", "m3": "late"} {
			w.readyPod(name, node, "app", "m")
		}
		w.serviceSelecting("strict", "app=m")
		w.serviceSelecting("lenient", "app=m", func(s *corev1.Service) { s.Spec.PublishNotReadyAddresses = true })
		w.awaitPublished("strict", "m1 m2")
		w.awaitPublished("lenient", "m1 m2 m3")
		w.zoneNode("late", "south")
		w.awaitPublished("strict", "m1 m2 m3")
		w.until("both know the zone", func() bool { return strings.Contains(w.slicesOf("lenient")[0].String(), "south") })
	})

	step("what changes nothing writes nothing, and a stale cache makes no duplicate", func(w *world) {
		e.awaitIdle("endpoint_slice")
		before, resume := p.written("endpointslices"), p.stall("endpointslices")
		w.serviceSelecting("quiet", "app=quiet", func(s *corev1.Service) { s.Spec.TrafficDistribution = new("PreferSameZone") })
		w.awaitPublished("quiet", "")
		for i := range 10 {
			w.patchService("quiet", fmt.Sprintf(`{"metadata":{"annotations":{"touched":"%d"}}}`, i))
		}
		e.awaitMetric(`endpoint_slice_controller_syncs{result="stale"} \d+`)
		w.readyPod("q", "n", "app", "quiet")
		w.awaitPublished("quiet", "q>north")
		resume()
		w.must(w.patchPod("q", `{"metadata":{"annotations":{"touched":"1"}}}`))
		w.patchService("quiet", `{"metadata":{"annotations":{"touched":null}}}`)
		w.setReady("q", false)
		w.awaitPublished("quiet", "q(unready)")
		e.awaitIdle("endpoint_slice")
		equal(w, "slices and writes", []int{1, 3}, []int{len(w.slicesOf("quiet")), p.written("endpointslices") - before})
	})

	step("a live Service changes sides, and is never empty", func(w *world) {
		w.readyPod("old", "n", "app", "live")
		w.serviceSelecting("live", "spec:app=live")
		w.awaitPublished("live", "old")
		w.patchService("live", `{"metadata":{"annotations":{"`+selectorKey+`":"app in (live"}}}`)
		w.awaitEvent(w.name, "live", "InvalidSelector")
		events, err := w.client.DiscoveryV1().EndpointSlices(w.name).Watch(w.ctx,
			metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=live"})
		w.must(err)
		defer events.Stop()
		replace := func(old, fresh string) {
			w.readyPod(fresh, "n", "app", "live")
			w.deletePod(old)
			w.awaitPublished("live", fresh)
		}
		w.patchService("live", `{"metadata":{"annotations":{"`+selectorKey+`":"app=live"}},"spec":{"selector":null}}`)
		replace("old", "ours")
		w.awaitEndpoints("live", "unmirrored ours")
		w.patchService("live", `{"metadata":{"annotations":null},"spec":{"selector":{"app":"live"}}}`)
		replace("ours", "last")
		w.until("stock has it", func() bool {
			found := w.slicesOf("live")
			return len(found) == 1 && found[0].Labels[discoveryv1.LabelManagedBy] == "endpointslice-controller.k8s.io"
		})
		w.patchService("live", `{"metadata":{"labels":{"done":"yes"}}}`)
		sizes := map[string]int{}
		for event := range events.ResultChan() {
			slice, total := event.Object.(*discoveryv1.EndpointSlice), 0
			if sizes[slice.Name] = len(slice.Endpoints); event.Type == watch.Deleted {
				delete(sizes, slice.Name)
			}
			for _, size := range sizes {
				total += size
			}
			if total == 0 {
				w.t.Fatalf("the Service had no endpoint after %s of %s", event.Type, slice.Name)
			} else if slice.Labels["done"] != "" {
				break
			}
		}
	})

	step("a module that fails never empties a Service", func(w *world) {
		w.readyPod("f1", "n", "app", "f")
		w.readyPod("f2", "n", "app", "f")
		w.serviceSelecting("f", "app=f")
		module := func(rule, options string) {
			w.activate("m", files{
				"policy.rego": "package endpoints.select\n\n" + rule + ` if input.service.name == "f"`,
				"module.yaml": options,
			}, "trimtab.dev/point", "endpoints.select")
		}
		for rule, message := range map[string]string{
			`answer := {"exclude": [e.pod | some e in input.endpoints]}`: "leaves no ready IPv4 endpoint",
			`answer := {"exclude": ["v1"]}`:                              "not one of the Service's endpoints",
			`answer := {"exclude": [to_number(input.service.name)]}`:     "to_number",
		} {
			module(`answer := {"exclude": ["f1"], "reason": "why not"}`, "")
			w.awaitPublished("f", "f2")
			module(rule, "")
			w.awaitEvent(w.name, "f", "ModuleFailed", message)
			w.awaitPublished("f", "f1 f2")
		}
		w.awaitEvent(w.name, "f", "EndpointsSelected: left out: 1", "why not")
		module(`answer := {"exclude": ["f1"]}`, "")
		w.awaitPublished("f", "f2")
		module(`answer := {"error": "held"}`, "onError: hold")
		w.awaitEvent(w.name, "f", "ModuleFailed", "held")
		w.awaitPublished("f", "f2")
		w.setReady("f2", false)
		w.awaitPublished("f", "f1 f2(unready)")
		w.setReady("f2", true)
		module(`answer := {"exclude": ["f1", "f2"], "allowEmpty": true}`, "")
		w.awaitPublished("f", "")
	})

	step("a terminating namespace is no error", func(w *world) {
		w.name = "leaving"
		create(w, w.client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(w.name)})
		w.serviceSelecting("doomed", "app=doomed")
		w.awaitPublished("doomed", "")
		w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, w.name, metav1.DeleteOptions{}))
		w.must(w.client.DiscoveryV1().EndpointSlices(w.name).Delete(w.ctx, w.slicesOf("doomed")[0].Name, metav1.DeleteOptions{}))
		w.until("it has tried", func() bool { return p.written("POST /apis/discovery.k8s.io/v1/namespaces/leaving/") == 2 })
		e.awaitIdle("endpoint_slice")
		equal(w, "the log names the Service", false, strings.Contains(e.Log(), "doomed"))
	})
}

// This test runs alone, since compiling Wasm under the race detector takes much of the time that push waits.
func TestEndpointExamples(t *testing.T) {
	w := endpointWorld(t)
	w.endpointEngine()
	for _, c := range [][3]string{
		{"active-standby", "ledger", "db-0"},
		{"same-zone", "search", "web-0>north web-1>north>south web-2>north>south web-3>north>south"},
		{"drain-zone", "checkout", "web-1 web-2"},
	} {
		w.runExample(c[0])
		w.name = c[1]
		if w.awaitPublished("app", c[2]); c[0] == "active-standby" {
			w.setReady("db-0", false)
			w.awaitPublished("app", "db-0(unready) db-1 db-2")
			w.setReady("db-0", true)
			w.awaitPublished("app", "db-0")
			w.kubectl("", "delete", "node", "ledger-north")
		}
	}
}

// randomService covers the built-in rule's branches.
func (w *world) randomService(random *rand.Rand, name string) {
	w.serviceSelecting(name, "spec:"+pick(random, "app=a", "app=b", "tier=x", "app=none"), func(s *corev1.Service) {
		s.Spec.PublishNotReadyAddresses = random.IntN(4) == 0
		s.Spec.IPFamilies = pick(random, []corev1.IPFamily{"IPv4"}, []corev1.IPFamily{"IPv6"},
			[]corev1.IPFamily{"IPv4", "IPv6"}, []corev1.IPFamily{"IPv6", "IPv4"})
		s.Spec.IPFamilyPolicy = new([]corev1.IPFamilyPolicy{"SingleStack", "RequireDualStack"}[len(s.Spec.IPFamilies)-1])
		if random.IntN(2) == 0 {
			s.Spec.Ports = append(s.Spec.Ports[:random.IntN(2)], corev1.ServicePort{
				Name:        "admin",
				Port:        81,
				TargetPort:  intstr.FromString("admin"),
				AppProtocol: new("http"),
			})
		}
		if random.IntN(3) == 0 {
			s.Spec.ClusterIP, s.Spec.Ports = corev1.ClusterIPNone, s.Spec.Ports[:random.IntN(len(s.Spec.Ports)+1)]
		}
		s.Labels = files{"hints": pick(random, "none", "auto", "PreferClose", "PreferSameNode")}
		if s.Labels["hints"] == "auto" {
			s.Annotations[corev1.AnnotationTopologyMode] = "Auto"
		} else if s.Labels["hints"] != "none" {
			s.Spec.TrafficDistribution = new(s.Labels["hints"])
		}
	})
}

func (w *world) randomEndpoint(random *rand.Rand, n int) {
	pod := newPod(fmt.Sprint("p", n), "", "app", pick(random, "a", "b"), "tier", pick(random, "x", "y"))
	pod.Spec.NodeName = fmt.Sprint("n", random.IntN(4))
	pod.Spec.Hostname = pick(random, "", pod.Name)
	pod.Spec.Subdomain = fmt.Sprint("s", random.IntN(8))
	port := []corev1.ContainerPort{
		{Name: "admin", ContainerPort: pick[int32](random, 9000, 9001), Protocol: pick[corev1.Protocol](random, "TCP", "TCP", "UDP")},
	}
	if random.IntN(3) == 0 {
		pod.Spec.InitContainers = []corev1.Container{
			{Name: "side", Image: "side", Ports: port, RestartPolicy: pick(random, nil, new(corev1.ContainerRestartPolicyAlways))},
		}
	} else {
		pod.Spec.Containers[0].Ports = port
	}
	create(w, w.pods(), pod)
	v4, v6 := `{"ip":"`+podAddress(n)+`"}`, fmt.Sprintf(`{"ip":"fd00::%x"}`, n+1)
	w.must(w.patchPod(pod.Name, `{"status":{"phase":"Running","podIPs":[`+pick(random, v4, v4+","+v6, v6+","+v4)+
		`],"conditions":[{"type":"Ready","status":"True"}]}}`, "status"))
}

// churn makes one seeded change. Pods below next exist, unless they are in dropped.
func (w *world) churn(random *rand.Rand, next int, dropped map[string]bool) {
	pod := fmt.Sprint("p", random.IntN(next))
	switch kind := random.IntN(9); {
	case dropped[pod]:
	case kind < 3:
		w.setReady(pod, random.IntN(2) == 0)
	case kind == 3:
		w.must(w.patchPod(pod, `{"metadata":{"labels":{"app":"`+pick(random, "a", "b", "c")+`"}}}`))
	case kind == 4:
		dropped[pod] = true
		w.must(w.pods().Delete(w.ctx, pod, metav1.DeleteOptions{}))
	case kind == 5:
		dropped[pod] = true
		w.deletePod(pod)
	case kind == 6:
		dropped[pod] = true
		// Stock overlooks a change of phase alone, so its readiness changes too.
		flipped := either(get(w, w.pods(), pod).Status.Conditions[0].Status == corev1.ConditionTrue, "False", "True")
		w.must(w.patchPod(pod, `{"status":{"phase":"Failed","conditions":[{"type":"Ready","status":"`+flipped+`"}]}}`, "status"))
	case kind == 7:
		w.patchService(fmt.Sprint("s", random.IntN(8)), `{"spec":{"selector":{"app":"`+pick(random, "a", "b", "c")+`"}}}`)
	default:
		w.patchService(fmt.Sprint("s", random.IntN(8)), `{"metadata":{"labels":{"team":"`+pick(random, "red", "blue")+`"}}}`)
	}
}

// killOnceLike leaves the stock controllers dead, and the same published here as in another world.
// Stock may be killed between two writes of one pass. It is then started again, with these flags.
func (w *world) killOnceLike(other *world, manager *controlplane.Process, flags ...string) {
	w.t.Helper()
	isAlike := func() bool { return gocmp.Equal(w.published(), other.published()) }
	manager.Kill()
	for !isAlike() {
		manager = w.stockEndpoints(flags...)
		w.until("stock has finished its pass", isAlike)
		manager.Kill()
	}
}

func TestRandomChurnIsPublishedAsKubeControllerManagerPublishesIt(t *testing.T) {
	t.Parallel()
	stock, ours := endpointWorld(t), endpointWorld(t)
	stock.name, ours.name = "twin", "twin"
	const small = "--max-endpoints-per-slice=4"
	both := func(seed uint64, change func(*world, *rand.Rand)) {
		change(stock, rand.New(rand.NewPCG(seed, 1)))
		change(ours, rand.New(rand.NewPCG(seed, 1)))
	}
	agree := func() {
		t.Helper()
		ours.eventually(func() error {
			if diff := gocmp.Diff(stock.published(), ours.published()); diff != "" {
				return errors.New("-stock +ours:\n" + diff)
			}
			return nil
		})
	}
	both(0, func(w *world, random *rand.Rand) {
		create(w, w.client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(w.name)})
		for i, zone := range []string{"a", "b", "c", "a"} {
			w.zoneNode(fmt.Sprint("n", i), zone)
		}
		for i := range 30 {
			w.randomEndpoint(random, i)
		}
		for i := range 16 {
			w.randomService(random, fmt.Sprint("s", i))
		}
	})
	manager, e := stock.stockEndpoints(small), ours.endpointEngine("--replace=endpoints", small)
	stock.until("stock has published", func() bool { return len(stock.published()) > 100 })
	agree()
	dropped := map[*world]map[string]bool{stock: {}, ours: {}}
	for step := range 60 {
		// One change at a time, or the counts would show only who is slower and so batches more.
		both(uint64(step+1), func(w *world, random *rand.Rand) {
			if step%3 == 0 {
				w.randomEndpoint(random, 30+step/3)
			} else {
				w.churn(random, 30+step/3, dropped[w])
			}
		})
		agree()
	}
	for _, resource := range []string{"endpointslices", "endpoints"} {
		theirs, mine := stock.requests(resource), ours.requests(resource)
		most := theirs
		if resource == "endpointslices" {
			most += theirs / 25 // which slice a pod lands in is chance on both sides, and moves each count by about 1%
		}
		if t.Logf("writes of %s: stock %d, the engine %d", resource, theirs, mine); mine > most {
			t.Error("that is more")
		}
	}
	both(99, func(w *world, random *rand.Rand) {
		for range 40 {
			w.churn(random, 50, dropped[w])
		}
	})
	agree()

	// A second pass, and then a takeover from stock, write nothing.
	e.awaitIdle("endpoint_slice", "endpoint")
	e.Kill()
	waiting := stock.engine("--replace=endpoints", small)
	waiting.awaitMetric(`trimtab_stock_controller_at_work{controller="endpoints"} 1`)
	waiting.awaitLog("-endpointslice-controller,-endpoints-controller")
	waiting.Kill()
	stock.killOnceLike(ours, manager, small)
	for _, w := range []*world{ours, stock} {
		p := w.proxy()
		again := w.endpointEngine("--replace=endpoints", small, p.flag)
		w.until("every Service has had a pass", func() bool { return again.value(`workqueue_adds_total{name="endpoint"}`) >= 16 })
		again.awaitIdle("endpoint_slice", "endpoint")
		writes := p.written("/twin/endpoints")
		for i := range 16 {
			// Under Auto, stock may have left a zone with less than its share.
			if name := fmt.Sprint("s", i); w == stock && get(w, w.services(), name).Labels["hints"] == "auto" {
				writes -= p.written("PUT /apis/discovery.k8s.io/v1/namespaces/twin/endpointslices/" + name + "-")
			}
		}
		if writes != 0 {
			t.Errorf("%d writes, among %q", writes, p.writes)
		}
	}
}

func TestInStocksPlaceEndpointsFollowTheModules(t *testing.T) {
	t.Parallel()
	w := endpointWorld(t)
	legacy := w.client.CoreV1().Endpoints(w.name)
	w.kubectl(`{"apiVersion": "v1", "kind": "List", "items": [
		{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "left", `+
		`"labels": {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}}},
		{"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "by-hand"}}]}`, "-n", w.name, "create", "-f", "-")
	e := w.endpointEngine("--replace=endpoints")
	awaitGone(w, legacy, "left")
	get(w, legacy, "by-hand")
	w.zoneNode("n", "north")
	w.readyPod("a", "n", "app", "web")
	w.readyPod("b", "n", "app", "web")
	w.serviceSelecting("web", "spec:app=web")
	w.activateAnswer("endpoints.select", `{"exclude": ["a"]} if input.service.name == "web"`)
	has := func(parts ...string) {
		t.Helper()
		w.until(fmt.Sprint("the Endpoints have ", parts), func() bool {
			lines := slices.DeleteFunc(w.published(), func(line string) bool { return strings.HasPrefix(line, `["slice"`) })
			text := strings.Join(lines, "")
			return !strings.Contains(text, `"name":"a"`) && !slices.ContainsFunc(parts, func(part string) bool {
				return !strings.Contains(text, part)
			})
		})
	}
	has(`"name":"b"`, `"nodeName":"n"`)
	w.must(legacy.Delete(w.ctx, "web", metav1.DeleteOptions{}))
	has(`"name":"b"`)
	slice := w.slicesOf("web")[0].Name
	w.patchService("web", `{"metadata":{"annotations":{"`+selectorKey+`":"app=web"}},"spec":{"selector":null}}`)
	has(`"name":"b"`, "skip-mirror")
	e.awaitIdle("endpoint_slice", "endpoint")
	e.Kill()
	p := w.proxy()
	w.endpointEngine("--replace=endpoints", p.flag).awaitIdle("endpoint_slice", "endpoint")
	equal(w, "writes after a restart", 0, p.written("/"+w.name+"/endpoints"))
	equal(w, "the slice", slice, w.slicesOf("web")[0].Name)
	w.patchService("web", `{"metadata":{"annotations":null}}`)
	awaitGone(w, legacy, "web")
}
