package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
)

func (w *world) awaitResourceQuotaUsage(quota, want string) {
	w.t.Helper()
	w.eventually(func() error {
		if got := formatResources(get(w, w.client.CoreV1().ResourceQuotas(w.name), quota).Status.Used); got != want {
			return fmt.Errorf("%s uses %s; want %s", quota, got, want)
		}
		return nil
	})
}

func TestInStocksPlaceModulesRefundWhatAdmissionCharged(t *testing.T) {
	w := quotaWorld(t)
	p := w.proxy()
	w.engine(p.flag, "--replace=quota")
	resourceQuota := func(hard string) {
		w.kubectl(w.manifest("v1", "ResourceQuota", "q", "hard: {"+hard+"}"), "apply", "-f", "-")
	}
	resourceQuota("cpu: 100, pods: 50, example.com/theirs: 9, example.com/credits: 9")
	w.awaitResourceQuotaUsage("q", "cpu=0 pods=0")
	w.kubectl("", "-n", w.name, "patch", "quota", "q", "--subresource=status", "-p", `{"status":{"used":{"example.com/theirs":"7"}}}`)

	// With no module, admission's own charges are right, and any write could fail a create.
	before := p.written("resourcequotas/q/status")
	equal(w, "pods admitted", 20, w.race(20, func(int) error { return w.tryPod(newPod("", "1")) }))
	w.awaitResourceQuotaUsage("q", "cpu=20 example.com/theirs=7 pods=20")
	if writes := p.written("resourcequotas/q/status") - before; writes > 10 {
		t.Errorf("20 creates took %d writes", writes)
	}

	w.activateUsageRules("m", `answer := {"usage": {"cpu": 0.5, "example.com/credits": 0.01}}`)
	w.awaitResourceQuotaUsage("q", "cpu=10 example.com/credits=1 example.com/theirs=7 pods=20")
	create(w, w.pods(), newPod("one", "2"))
	w.awaitResourceQuotaUsage("q", "cpu=10500m example.com/credits=1 example.com/theirs=7 pods=21")
	w.forbidden(w.tryPod(newPod("", "95")), "exceeded quota: q")
	w.contains(fmt.Sprint(w.tryPod(newPod("one", "2"))), "already exists")
	w.awaitResourceQuotaUsage("q", "cpu=10500m example.com/credits=1 example.com/theirs=7 pods=21")

	w.activateUsageRules("m", "answer := {}")
	resourceQuota("pods: 50, example.com/credits: 9")
	w.awaitResourceQuotaUsage("q", "example.com/credits=0 pods=21")
}

func TestTheCanaryStopsTheEngineWhileStockIsAtWork(t *testing.T) {
	w := quotaWorld(t)
	p := w.proxy()
	e := w.engine(p.flag, "--replace=quota")
	e.awaitStockOff("quota")
	stock := w.startStockControllers("resourcequota-controller")
	e.awaitLog("add -resourcequota-controller to")
	e.awaitMetric(`trimtab_stock_controller_at_work{controller="quota"} 1`)

	w.activateUsageRules("m", `answer := {"exempt": true}`)
	create(w, w.pods(), newPod("", ""))
	w.kubectl(w.manifest("v1", "ResourceQuota", "q", "hard: {pods: 5}"), "create", "-f", "-")
	w.awaitResourceQuotaUsage("q", "pods=1")
	equal(w, "the engine's writes", 0, p.written("resourcequotas/q/status"))

	stock.Kill()
	w.awaitResourceQuotaUsage("q", "pods=0")
	e.awaitMetric(`trimtab_stock_controller_at_work{controller="quota"} 0`)
}

func TestRandomObjectsAreCountedAsKubeControllerManagerCountsThem(t *testing.T) {
	w := quotaWorld(t)
	w.allowCounting("", "configmaps", "secrets", "resourcequotas")
	w.allowCounting("apps", "deployments")
	w.allowCounting("resource.k8s.io", "resourceclaims")
	for _, class := range []string{"high", "low"} {
		w.kubectl("", "create", "priorityclass", w.name+class, "--value=1")
	}
	w.kubectl("apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: overhead}\n"+
		"handler: vm\noverhead: {podFixed: {cpu: 50m, memory: 10Mi}}", "apply", "-f", "-")
	const compute = "pods: 1k, cpu: 1k, memory: 1Pi, requests.cpu: 1k, requests.memory: 1Pi, limits.cpu: 1k, limits.memory: 1Pi"
	selector := func(scope, operator string, values ...string) string {
		return fmt.Sprintf(", scopeSelector: {matchExpressions: [{scopeName: %s, operator: %s, values: [%s]}]}",
			scope, operator, strings.Join(values, ", "))
	}
	const storage = "persistentvolumeclaims: 1k, requests.storage: 1Pi"
	specs := []string{
		"hard: {" + compute + ", " + storage +
			`, count/pods: 1k, ephemeral-storage: 1Pi, requests.ephemeral-storage: 1Pi, limits.ephemeral-storage: 1Pi,
 hugepages-2Mi: 1Pi, requests.hugepages-2Mi: 1Pi, requests.example.com/gpu: 1k, ` +
			`services: 1k, count/services: 1k, services.loadbalancers: 1k, services.nodeports: 1k,
 count/persistentvolumeclaims: 1k, gold.storageclass.storage.k8s.io/requests.storage: 1Pi, ` +
			`gold.storageclass.storage.k8s.io/persistentvolumeclaims: 1k,
 configmaps: 1k, secrets: 1k, count/secrets: 1k, count/deployments.apps: 1k, count/nothing.example.com: 1k, count/events: 1k,
 count/resourceclaims.resource.k8s.io: 1k, gpu.deviceclass.resource.k8s.io/devices: 1k}`,
		"hard: {pods: 1k}, scopes: [BestEffort]",
		"hard: {" + compute + "}, scopes: [NotBestEffort, NotTerminating]",
		"hard: {" + compute + "}, scopes: [Terminating]",
		"hard: {" + compute + "}, scopes: [CrossNamespacePodAffinity]",
		"hard: {" + compute + "}, scopes: [PriorityClass]",
		"hard: {" + compute + "}" + selector("PriorityClass", "In", w.name+"high"),
		"hard: {" + compute + "}" + selector("PriorityClass", "NotIn", w.name+"high"),
		"hard: {" + compute + "}" + selector("PriorityClass", "DoesNotExist"),
		"hard: {" + storage + "}" + selector("VolumeAttributesClass", "In", "fast"),
		"hard: {" + storage + "}" + selector("VolumeAttributesClass", "NotIn", "fast"),
		"hard: {" + storage + "}, scopes: [VolumeAttributesClass]",
	}
	apply := func(apiVersion, kind string) {
		var all []string
		for i, spec := range specs {
			all = append(all, w.manifest(apiVersion, kind, fmt.Sprint("q", i), spec))
		}
		w.kubectl(strings.Join(all, "---\n"), "create", "-f", "-")
	}
	counted := func() (all []corev1.ResourceList) {
		for i := range specs {
			var q *corev1.ResourceQuota
			w.until("the quota is counted", func() bool {
				q = get(w, w.client.CoreV1().ResourceQuotas(w.name), fmt.Sprint("q", i))
				return len(q.Status.Used) > 0
			})
			all = append(all, q.Status.Used)
		}
		return all
	}

	// The engine follows the objects as they come and change; stock counts them afterwards.
	// Its webhook is out of reach, since these quotas would refuse a pod that states no limits. A first engine registers the rules.
	first := w.quotaEngine("--webhook-failure-policy=Ignore")
	apply("trimtab.dev/v1", "PolicyQuota")
	w.until("the rules are registered", func() bool {
		_, current := w.quotaStatus("q0")
		return current
	})
	w.must(first.Stop())
	e := w.quotaEngine("--webhook-failure-policy=Ignore", "--webhook-url=https://"+w.loopback())
	e.awaitMetric("trimtab_webhook_unreachable 1")
	w.randomObjects(rand.New(rand.NewPCG(4, 2)))
	stock := w.startStockControllers("resourcequota-controller")
	apply("v1", "ResourceQuota")
	want := counted()
	for i := range specs {
		if quotav1.IsZero(want[i]) {
			t.Errorf("no object is in the scope of: %s", specs[i])
		}
		w.eventually(func() error {
			if got, _ := w.quotaStatus(fmt.Sprint("q", i)); !quotav1.Equals(want[i], got.Used) {
				return fmt.Errorf("%s\n stock: %s\nengine: %s", specs[i], formatResources(want[i]), formatResources(got.Used))
			}
			return nil
		})
	}

	stock.Kill()
	e.Kill()
	w.kubectl("", "-n", w.name, "delete", "resourcequotas", "--all")
	apply("v1", "ResourceQuota")
	w.engine("--replace=quota")
	for i, got := range counted() {
		if !quotav1.Equals(want[i], got) {
			t.Errorf("in stock's place, %s\n stock: %s\nengine: %s", specs[i], formatResources(want[i]), formatResources(got))
		}
	}
}

// pick returns one of the choices at random.
func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) randomObjects(random *rand.Rand) {
	for i := range 120 {
		pod := create(w, w.pods(), w.randomPod(random))
		switch random.IntN(8) {
		case 0:
			w.must(w.patchPod(pod.Name, `{"status":{"phase":"`+pick(random, "Succeeded", "Failed")+`"}}`, "status"))
		case 1:
			w.must(w.pods().Delete(w.ctx, pod.Name, metav1.DeleteOptions{}))
		case 2, 3:
			// A resize that the kubelet has not finished, or cannot.
			w.must(w.patchPod(pod.Name, fmt.Sprintf(`{"status":{"conditions":[{"type":"PodResizePending","status":"True","reason":"%s"}],
				"containerStatuses":[{"name":"app","resources":{"requests":{"cpu":"%dm"},"limits":{"cpu":"%dm"}},`+
				`"allocatedResources":{"cpu":"%dm"}}]}}`,
				pick(random, "Deferred", "Infeasible"), random.IntN(900), random.IntN(2000), random.IntN(900)), "status"))
		}
		if i%4 != 0 {
			continue
		}
		s := service(pick(random, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer), 1+random.IntN(3))
		if s.Spec.Type == corev1.ServiceTypeLoadBalancer {
			s.Spec.AllocateLoadBalancerNodePorts = new(random.IntN(2) == 0)
			s.Spec.ExternalTrafficPolicy = pick(random, corev1.ServiceExternalTrafficPolicyLocal, corev1.ServiceExternalTrafficPolicyCluster)
		}
		create(w, w.client.CoreV1().Services(w.name), s)
		claim := w.claim("", ofClass(pick(random, "gold", "silver", "")), sized(pick(random, "1Gi", "1500M", "1001")), func(c *pvc) {
			c.Spec.VolumeAttributesClassName = pick(random, nil, new("fast"), new("slow"))
		})
		status := pick(random, `{}`, `{"allocatedResources":{"storage":"2Gi"}}`, `{"currentVolumeAttributesClassName":"fast"}`,
			`{"modifyVolumeStatus":{"targetVolumeAttributesClassName":"slow","status":"Pending"}}`)
		w.must(errorOf(w.claims().Patch(w.ctx, claim.Name, "application/merge-patch+json",
			[]byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")))
		create(w, w.client.CoreV1().ConfigMaps(w.name), &corev1.ConfigMap{ObjectMeta: named(claim.Name)})
	}
	w.kubectl("", "-n", w.name, "create", "secret", "generic", "s")
	w.kubectl("", "-n", w.name, "create", "deployment", "d", "--image=app")
	w.kubectl(w.manifest("resource.k8s.io/v1", "ResourceClaim", "devices", `devices: {requests: [
 {name: a, exactly: {deviceClassName: gpu, count: 2}}, {name: b, exactly: {deviceClassName: gpu, allocationMode: All}}, `+
		`{name: c, exactly: {deviceClassName: other}},
 {name: d, firstAvailable: [{name: e, deviceClassName: gpu, count: 3}, {name: f, deviceClassName: gpu, count: 5}]}]}`), "create", "-f", "-")
}

func (w *world) randomPod(random *rand.Rand) *corev1.Pod {
	pod, bestEffort := newPod("", ""), random.IntN(6) == 0
	amount := func(format string, least int) resource.Quantity {
		return resource.MustParse(fmt.Sprintf(format, least+random.IntN(500)))
	}
	resources := func() corev1.ResourceRequirements {
		r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
		for _, of := range [][2]string{{"cpu", "%dm"}, {"memory", "%dMi"}, {"ephemeral-storage", "%dM"}} {
			if !bestEffort && random.IntN(4) > 0 {
				r.Requests[corev1.ResourceName(of[0])] = amount(of[1], 1)
			}
			if !bestEffort && random.IntN(2) == 0 {
				r.Limits[corev1.ResourceName(of[0])] = amount(of[1], 501)
			}
		}
		if random.IntN(4) == 0 {
			r.Limits["example.com/gpu"] = resource.MustParse("2")
		}
		if _, ok := r.Requests["memory"]; ok && random.IntN(4) == 0 {
			r.Limits["hugepages-2Mi"] = resource.MustParse("4Mi")
		}
		return r
	}
	pod.Spec.Containers[0].Resources = resources()
	for i := range random.IntN(4) {
		c := corev1.Container{Name: fmt.Sprint("c", i), Image: "app", Resources: resources()}
		switch random.IntN(3) {
		case 0:
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		case 1:
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			fallthrough
		default:
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		}
	}
	if !bestEffort && random.IntN(5) == 0 {
		pod.Spec.Resources = &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": amount("%dm", 3000)},
			Limits:   corev1.ResourceList{"memory": amount("%dMi", 9000)},
		}
	}
	if random.IntN(4) == 0 {
		pod.Spec.RuntimeClassName = new("overhead")
	}
	pod.Spec.PriorityClassName = pick(random, "", w.name+"high", w.name+"low")
	pod.Spec.ActiveDeadlineSeconds = pick(random, nil, new(int64(1000)))
	term := corev1.PodAffinityTerm{
		TopologyKey:       "zone",
		LabelSelector:     &metav1.LabelSelector{},
		Namespaces:        pick(random, nil, nil, []string{"other"}),
		NamespaceSelector: pick(random, nil, nil, &metav1.LabelSelector{}),
	}
	pod.Spec.Affinity = pick(random, nil,
		&corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}},
		&corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
			},
		})
	return pod
}
