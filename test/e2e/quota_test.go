package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (w *world) patchPod(name, patch string, subresource ...string) error {
	return errorOf(w.pods().Patch(w.ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func TestAPolicyQuotaCountsAndRefusesAsStockDoes(t *testing.T) {
	w := quotaWorld(t)
	// With so long an expiry, only the clash of names can free the repeated create's quota.
	e := w.quotaEngine("--quota-reservation-ttl=1h")
	w.policyQuota("q", "hard: {cpu: 2.5, pods: 5, count/pods: 9}")

	create(w, w.pods(), newPod("one", "1"))
	if err := w.tryPod(newPod("one", "1")); !apierrors.IsAlreadyExists(err) {
		t.Errorf("a repeated create gives %v", err)
	}
	w.awaitUsage("q", "count/pods=1 cpu=1 pods=1")
	w.forbidden(w.tryPod(newPod("big", "2")), `pods "big" is forbidden: exceeded quota: q, requested: cpu=2, used: cpu=1, limited: cpu=2500m`)
	w.forbidden(w.tryPod(newPod("vague", "")), "failed quota: q: must specify cpu for: app")

	dry := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	w.must(errorOf(w.pods().Create(w.ctx, newPod("", "1"), dry)))
	w.forbidden(errorOf(w.pods().Create(w.ctx, newPod("", "2"), dry)), "exceeded quota")
	w.must(w.patchPod("one", `{"status":{"phase":"Succeeded"}}`, "status"))
	w.awaitUsage("q", "count/pods=1 cpu=0 pods=0")

	w.policyQuota("q", "hard: {pods: 5}")
	w.awaitUsage("q", "pods=0")
	e.awaitMetric(`trimtab_webhook_duration_seconds_count{result="refused",webhook="quota"} 3`)
}

func TestNodePortsAreChargedByWhatARequestAdds(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	services := w.client.CoreV1().Services(w.name)
	try := func(kind corev1.ServiceType, ports int) error {
		return errorOf(services.Create(w.ctx, service(kind, ports), metav1.CreateOptions{}))
	}
	w.policyQuota("q", "hard: {services.nodeports: 5}")
	w.must(try(corev1.ServiceTypeNodePort, 4))
	w.forbidden(try(corev1.ServiceTypeLoadBalancer, 2), "requested: services.nodeports=2, used: services.nodeports=4")

	w.policyQuota("q", "hard: {services.nodeports: 0}")
	inside := create(w, services, service(corev1.ServiceTypeClusterIP, 1))
	inside.Spec.Type = corev1.ServiceTypeNodePort
	w.forbidden(errorOf(services.Update(w.ctx, inside, metav1.UpdateOptions{})), "exceeded quota")
	w.awaitUsage("q", "services.nodeports=4")
}

func TestModulesSetPricesAndAReloadRecounts(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	w.policyQuota("q", "hard: {cpu: 300m, example.com/credits: 10}")
	w.activateUsageRules("flat", `answer := {"usage": {"cpu": 0.1, "example.com/credits": 1 / 3}, "reason": "flat rate"}`+
		` if not input.namespace.labels.full`)
	for range 3 {
		create(w, w.pods(), newPod("", "4"))
	}
	w.awaitUsage("q", "cpu=300m example.com/credits=999m")
	w.forbidden(w.tryPod(newPod("", "4")), "requested: cpu=100m", "priced by flat@", "(flat rate)")

	// Above the limit now, and nothing is evicted for that.
	w.kubectl("", "label", "namespace", w.name, "full=yes")
	w.awaitUsage("q", "cpu=12 example.com/credits=0")
	w.activateUsageRules("flat", `answer := {"exempt": true}`)
	w.awaitUsage("q", "cpu=0 example.com/credits=0")
	create(w, w.pods(), newPod("", ""))
}

func TestAModulesErrorIsSkippedOrHeld(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	w.policyQuota("q", "hard: {cpu: 10}")
	w.activateUsageRules("m", `answer := {"usage": {"cpu": 1}}`)
	create(w, w.pods(), newPod("old", "4"))
	w.awaitUsage("q", "cpu=1")

	const negative = `answer := {"usage": {"cpu": -1}}`
	w.activateUsageRules("m", negative, "module.yaml", "onError: hold")
	w.forbidden(w.tryPod(newPod("", "4")), "failed quota: q: module m@", "usage of cpu is -1")
	w.awaitEvent(w.name, "old", "ModuleFailed", "left as it is")
	w.awaitUsage("q", "cpu=1")

	w.activateUsageRules("m", negative)
	create(w, w.pods(), newPod("", "4"))
	w.awaitUsage("q", "cpu=8")
}

func TestAHeldObjectKeepsItsPriceAndCanBeMended(t *testing.T) {
	w := quotaWorld(t)
	address := w.loopback()
	flags := []string{"--controllers=quota", "--webhook-address=" + address, "--webhook-url=https://" + address}
	e := w.engine(flags...)
	w.policyQuota("q", "hard: {credits: 9}")
	w.activateUsageRules("m", `answer := {"usage": {"credits": 5}}`)
	create(w, w.pods(), newPod("odd", "", "credits", "oops"))
	w.awaitUsage("q", "credits=5")
	w.activateUsageRules("m", `answer := {"usage": {"credits": to_number(input.object.labels.credits)}}`, "module.yaml", "onError: hold")
	w.policyQuota("q", "hard: {credits: 9, pods: 9}")
	equal(w, "after an edit", "credits=5", strings.Fields(formatResources(w.policyQuota("q", "hard: {credits: 9}").Used))[0])

	// Under another name too, whose configuration replaces the old one.
	e.Kill()
	w.engine(append(flags, "--instance=renamed")...)
	awaitGone(w, w.configurations(), configuration)
	equal(w, "after a restart", "credits=5", formatResources(w.policyQuota("q", "hard: {credits: 10}").Used))
	w.must(w.patchPod("odd", `{"metadata":{"labels":{"credits":"1"}}}`))
	w.awaitUsage("q", "credits=1")
}

func TestAnUpdateCannotTakeAnObjectPastTheLimit(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	w.activateUsageRules("m", `answer := {"exempt": true} if input.object.labels.free`)
	w.policyQuota("q", "hard: {cpu: 2}")
	w.policyQuota("deadlines", "hard: {pods: 0}, scopes: [Terminating]")
	create(w, w.pods(), newPod("paid", "1"))
	create(w, w.pods(), newPod("free", "1", "free", "yes"))
	resize := func(cpu string) error {
		return w.patchPod("paid", `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"`+cpu+`"}}}]}}`, "resize")
	}
	const unlabel = `{"metadata":{"labels":null}}`

	w.forbidden(resize("3"), "requested: cpu=2, used: cpu=1")
	w.must(resize("2"))
	w.forbidden(w.patchPod("free", unlabel), "requested: cpu=1, used: cpu=2")
	w.forbidden(w.patchPod("paid", `{"spec":{"activeDeadlineSeconds":5}}`), "exceeded quota: deadlines")
	w.must(w.patchPod("paid", `{"metadata":{"labels":{"other":"label"}}}`))
	w.must(resize("1"))
	w.awaitUsage("q", "cpu=1")
	w.must(w.patchPod("free", unlabel))
	w.awaitUsage("q", "cpu=2")
}

func TestAReservationLastsUntilItsOutcomeIsKnown(t *testing.T) {
	w := quotaWorld(t)
	p := w.proxy()
	w.quotaEngine(p.flag, "--quota-reservation-ttl=1s")
	w.policyQuota("q", "hard: {pods: 1}")

	// The API server's own admission comes after the webhook, and refuses this one.
	w.kubectl(w.manifest("v1", "ResourceQuota", "none", "hard: {pods: 0}"), "create", "-f", "-")
	w.kubectl("", "-n", w.name, "patch", "quota", "none", "--subresource=status", "-p", `{"status":{"hard":{"pods":"0"},"used":{"pods":"0"}}}`)
	w.until("the ResourceQuota holds", func() bool {
		return errorOf(w.pods().Create(w.ctx, newPod("", ""), metav1.CreateOptions{DryRun: []string{"All"}})) != nil
	})
	w.forbidden(w.tryPod(newPod("", "")), "exceeded quota: none")
	w.awaitUsage("q", "pods=0")
	w.kubectl("", "-n", w.name, "delete", "quota", "none")

	// This one is stored, and the leader's cache does not show it until long after the expiry.
	resume, asked := p.stall("pods"), make(chan struct{}, 100)
	p.after.Store(new(func(request string) bool {
		if strings.HasSuffix(request, "/pods/unseen") {
			asked <- struct{}{}
		}
		return true
	}))
	w.eventually(func() error { return w.tryPod(newPod("unseen", "")) })
	w.until("the leader has asked about it twice", func() bool { return len(asked) >= 2 })
	w.forbidden(w.tryPod(newPod("", "")), "exceeded quota: q")
	resume()
	w.awaitUsage("q", "pods=1")
}

func TestAnyKindCanBeCountedOnceItExists(t *testing.T) {
	w := quotaWorld(t)
	w.allowCounting("", "secrets")
	w.lacksPermissions = true
	w.quotaEngine()
	w.activateUsageRules("spy", `answer := {"usage": {"secrets": 100}} if count(input.object.annotations) > 0`)
	status := w.policyQuota("q", "hard: {secrets: 1, count/widgets.example.com: 1}")
	w.contains(strings.Join(status.Warnings, "\n"), "count/widgets.example.com matches nothing")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s-", Annotations: files{"copy": "of the data"}}}
	create(w, w.client.CoreV1().Secrets(w.name), secret)
	w.awaitUsage("q", "secrets=1")
	w.forbidden(errorOf(w.client.CoreV1().Secrets(w.name).Create(w.ctx, secret, metav1.CreateOptions{})), "requested: secrets=1")

	w.kubectl(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, `+
		`schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`, "create", "-f", "-")
	w.kubectl("", "wait", "--for=condition=Established", "crd/widgets.example.com")
	widget := func(name string) error {
		return errorOf(w.cluster.Kubectl(w.ctx, w.manifest("example.com/v1", "Widget", name, ""), "create", "-f", "-"))
	}
	w.contains(fmt.Sprint(widget("at-once")), "status unknown for quota: q")
	w.awaitEvent(w.name, "q", "widgets.example.com cannot be counted", `cannot list resource "widgets"`)
	w.eventually(func() error {
		if err := widget("early"); !strings.Contains(fmt.Sprint(err), `cannot list resource "widgets"`) {
			return fmt.Errorf("the refusal does not name the missing right: %w", err)
		}
		return nil
	})
	w.allowCounting("example.com", "widgets")
	w.awaitUsage("q", "count/widgets.example.com=0 secrets=1")
	w.must(widget("first"))
	w.contains(fmt.Sprint(widget("second")), "exceeded quota: q")
	w.kubectl("", "delete", "crd", "widgets.example.com")
}

func TestAKeyThatCannotMatchGetsAWarning(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	w.activateUsageRules("m", "answer := {}")
	likely := map[string]string{
		"count/services.loadbalancers": "services.loadbalancers", "count/deployments": "count/deployments.apps", "count/pod": "count/pods",
		"request.cpu":                      "requests.cpu",
		"limits.memroy":                    "limits.memory",
		"nvidia.com/gpu":                   "requests.nvidia.com/gpu",
		"limits.nvidia.com/gpu":            "requests.nvidia.com/gpu",
		"gpu":                              "requests.nvidia.com/gpu",
		"statefulsets.apps":                "count/statefulsets.apps",
		"gold.storageclass.k8s.io/storage": "gold.storageclass.storage.k8s.io/requests.storage",
	}
	hard := "cpu: 1"
	for key := range likely {
		hard += ", " + key + ": 1"
	}
	warnings := w.policyQuota("q", "hard: {"+hard+"}").Warnings
	equal(w, "warnings", len(likely), len(warnings))
	for key, meant := range likely {
		if !slices.ContainsFunc(warnings, func(text string) bool {
			return strings.HasPrefix(text, key+" ") && strings.HasSuffix(text, "did you mean "+meant+"?")
		}) {
			t.Errorf("no warning leads from %s to %s in %q", key, meant, warnings)
		}
	}
	w.awaitEvent(w.name, "q", "IneffectiveKey", "did you mean services.loadbalancers?")
	w.contains(w.kubectl("", "-n", w.name, "get", "pquota"), "USED", "HARD", "matches nothing")
	w.contains(w.policyQuota("scoped", "hard: {services: 1}, scopes: [BestEffort]").Warnings[0], "services can never match")
	w.contains(w.policyQuota("scoped", "hard: {cpu: 1}, scopes: [BestEffort]").Warnings[0], "cpu can never match")
}

func TestTheDefinitionRefusesWhatAResourceQuotaWould(t *testing.T) {
	w := quotaWorld(t)
	for spec, valid := range map[string]bool{
		`hard: {cpu: 0.5, memory: 1.5Gi, pods: "3", a: 1e3, b: "1e3", c: .5}`:                           true,
		`scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [a]}]}`: true,
		`hard: {cpu: -1}`: false, `hard: {cpu: "-1"}`: false, `hard: {memory: 1GB}`: false, `hard: {cpu: true}`: false,
		`hard: {cpu: {a: 1}}`:                   false,
		`hard: {cpu: {}}`:                       false,
		`hard: {cpu: []}`:                       false,
		`hard: {cpu: [1]}`:                      false,
		`hard: {cpu: "1e999999999"}`:            false,
		`scopes: [Terminating, NotTerminating]`: false, `scopes: [Best]`: false, `hrad: {}`: false,
		`scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In}]}`:             false,
		`scopeSelector: {matchExpressions: [{scopeName: BestEffort, operator: In, values: ["a"]}]}`: false,
	} {
		if _, err := w.cluster.Kubectl(w.ctx, w.manifest("trimtab.dev/v1", "PolicyQuota", "q", spec),
			"create", "--dry-run=server", "-f", "-"); (err == nil) != valid {
			t.Errorf("%s: %v", spec, err)
		}
	}
}
