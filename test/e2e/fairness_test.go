package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// slowRounds makes activateSlowModule's module take a few tenths of a second, depending on the machine.
func slowRounds() int {
	if hasRaceDetector() {
		return 130 // The race detector slows Rego about ten times.
	}
	return 400
}

// activateSlowModule activates a module that abstains. It takes long to do so if the name at path begins with slow.
// Its time grows with the square of rounds. It reads the whole input, so that no answer is remembered.
func (w *world) activateSlowModule(point, path string, rounds int) {
	w.t.Helper()
	policy := fmt.Sprintf(`package %s

answer := {} if {
	startswith(%s, "slow")
	size := count(json.marshal(input))
	steps := numbers.range(1, %d)
	some i in steps
	some j in steps
	i + j + size < 0
}
`, point, path, rounds)
	w.activate(point, files{"policy.rego": policy}, "trimtab.dev/point", point)
}

// webhookCase is a kind of object whose creates wait for a webhook.
type webhookCase struct {
	webhook, resource string
	// point is where the webhook asks, and subject is the path of the object's name in that point's input.
	point, subject string
	object         func(name string) runtime.Object
	start          func(noisy, quiet *world) *engine
}

func webhookCases() []webhookCase {
	return []webhookCase{{
		webhook:  "quota",
		resource: "pods",
		point:    "quota.usage",
		subject:  "input.object.name",
		object:   func(name string) runtime.Object { return newPod(name, "") },
		start: func(noisy, quiet *world) *engine {
			noisy.defineKinds()
			e := noisy.quotaEngine()
			noisy.policyQuota("q", "hard: {pods: 1M}")
			quiet.policyQuota("q", "hard: {pods: 1M}")
			return e
		},
	}, {
		webhook:  "service-ip",
		resource: "services",
		point:    "service.ip",
		subject:  "input.service.name",
		object: func(name string) runtime.Object {
			s := service(corev1.ServiceTypeClusterIP, 1)
			s.ObjectMeta = named(name)
			return s
		},
		start: func(noisy, _ *world) *engine { return noisy.addressEngine() },
	}}
}

// setUp returns an engine that asks a module about the creates in both worlds. The module takes about 150 ms on a slow object.
func (c webhookCase) setUp(noisy, quiet *world) *engine {
	trialRounds := slowRounds() / 2
	e := c.start(noisy, quiet)
	noisy.activateSlowModule(c.point, c.subject, trialRounds)
	noisy.until("the module is asked", func() bool {
		quiet.must(c.create(quiet.ctx, quiet, fmt.Sprint("probe-", shared.worlds.Add(1))))
		return e.value("trimtab_decision_duration_seconds_count") > 0
	})

	// Fit the rounds to the machine. On a slow one, even the requests that are not throttled would run out of time.
	// The creates are dry runs, so that no recount asks about them again.
	const trials = 3
	before := e.value("trimtab_decision_duration_seconds_sum")
	for i := range trials {
		quiet.must(c.request(quiet, fmt.Sprint("slow-trial-", i)).Param("dryRun", metav1.DryRunAll).Do(quiet.ctx).Error())
	}
	seconds := (e.value("trimtab_decision_duration_seconds_sum") - before) / trials
	noisy.activateSlowModule(c.point, c.subject, int(float64(trialRounds)*math.Sqrt(0.15/seconds)))
	return e
}

func (c webhookCase) request(w *world, name string) *rest.Request {
	return w.client.CoreV1().RESTClient().Post().Namespace(w.name).Resource(c.resource).Body(c.object(name))
}

// create uses client-go, which obeys Retry-After.
func (c webhookCase) create(ctx context.Context, w *world, name string) error {
	return c.request(w, name).Do(ctx).Error()
}

// createOnce does not retry. It returns the response's status code, Retry-After and body in one line, or else the error.
func (c webhookCase) createOnce(ctx context.Context, w *world, client *http.Client, name string) string {
	body, err := json.Marshal(c.object(name))
	if err != nil {
		return err.Error()
	}
	url := w.cluster.Config.Host + "/api/v1/namespaces/" + w.name + "/" + c.resource
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // A short body only makes the line shorter.
	return fmt.Sprintf("%d Retry-After=%s %s", response.StatusCode, response.Header.Get("Retry-After"), bytes.TrimSpace(text))
}

// burst begins many slow creates at once. The channel gets what createOnce returns for each, and is then closed.
func (c webhookCase) burst(ctx context.Context, w *world, prefix string, count int) <-chan string {
	client, err := rest.HTTPClientFor(w.cluster.Config)
	w.must(err)
	responses := make(chan string, count)
	var callers sync.WaitGroup
	for i := range count {
		callers.Go(func() { responses <- c.createOnce(ctx, w, client, fmt.Sprint("slow-", prefix, i)) })
	}
	go func() {
		callers.Wait()
		close(responses)
	}()
	return responses
}

func (c webhookCase) metric(result string) string {
	return fmt.Sprintf(`trimtab_webhook_duration_seconds_count{result=%q,webhook=%q}`, result, c.webhook)
}

func TestANoisyNamespaceIsThrottledAndAQuietOneIsServed(t *testing.T) {
	for _, c := range webhookCases() {
		t.Run(c.webhook, func(t *testing.T) {
			noisy := ownWorld(t, dualStack)
			quiet := newWorldOn(t, noisy.cluster)
			e := c.setUp(noisy, quiet)

			const creates = 200
			responses := c.burst(t.Context(), noisy, "a", creates)
			all := []string{<-responses}
			quiet.must(c.create(t.Context(), quiet, "quiet"))
			if admitted := e.value(c.metric("admitted")); admitted > creates/2 {
				t.Errorf("the quiet create waited until %v others were admitted", admitted)
			}

			for response := range responses {
				all = append(all, response)
			}
			throttled := regexp.MustCompile(`^429 Retry-After=[1-3] .*` + noisy.name + `\\" has too many requests`)
			admitted := 0
			for _, response := range all {
				if strings.HasPrefix(response, "201 ") {
					admitted++
				} else if !throttled.MatchString(response) {
					t.Fatalf("a noisy create got: %s", response)
				}
			}
			if admitted == 0 || admitted == creates {
				t.Fatalf("%d of %d noisy creates were admitted; want some", admitted, creates)
			}
			e.awaitMetric(fmt.Sprint(c.metric("throttled"), " ", creates-admitted))

			// These are too few to be throttled. Their callers leave as soon as one has its response.
			ctx, leave := context.WithCancel(t.Context())
			<-c.burst(ctx, noisy, "b", 8)
			leave()
			e.awaitMetric(c.metric("dropped") + ` \d+`)
		})
	}
}

func TestSlowRecountsDoNotDelayANewQuota(t *testing.T) {
	quiet := ownWorld(t)
	quiet.defineKinds()
	// There are as many noisy namespaces as workers.
	var noisy []*world
	var quotas []string
	for range 5 {
		w := newWorldOn(t, quiet.cluster)
		w.inParallel(40, func(i int) error { return w.tryPod(newPod(fmt.Sprint("slow-", i), "")) })
		noisy = append(noisy, w)
		quotas = append(quotas, w.manifest("trimtab.dev/v1", "PolicyQuota", "q", "hard: {pods: 100}"))
	}
	create(quiet, quiet.pods(), newPod("first", ""))
	e := quiet.quotaEngine()
	quiet.activateSlowModule("quota.usage", "input.object.name", slowRounds())
	quiet.kubectl(strings.Join(quotas, "---\n"), "apply", "-f", "-")
	quiet.until("the recounts are under way", func() bool { return e.value("trimtab_decisions_total") >= 5 })

	equal(quiet, "the usage", "pods=1", formatResources(quiet.policyQuota("q", "hard: {pods: 1}").Used))
	quiet.forbidden(quiet.tryPod(newPod("second", "")), "exceeded quota")
	for _, w := range noisy {
		if _, counted := w.quotaStatus("q"); counted {
			t.Errorf("the new quota waited for the recount of %s", w.name)
		}
	}
}

// quietService gives a new namespace a Service web that has published its pod p.
func (w *world) quietService() *world {
	w.t.Helper()
	quiet := newWorldOn(w.t, w.cluster)
	quiet.readyPod("p", "n", "app", "web")
	quiet.serviceSelecting("web", "app=web")
	quiet.awaitPublished("web", "p")
	return quiet
}

func TestOneNamespacesServicesDoNotDelayAnothers(t *testing.T) {
	const services = 150
	noisy := endpointWorld(t)
	noisy.zoneNode("n", "north")
	e := noisy.endpointEngine()
	// The module is quick until the Services have an endpoint.
	noisy.activateSlowModule("endpoints.select", "input.endpoints[0].pod", slowRounds())
	quiet := noisy.quietService()
	noisy.inParallel(services, func(int) error {
		s := service(corev1.ServiceTypeClusterIP, 1)
		s.Annotations = files{selectorKey: "app=web"}
		return errorOf(noisy.services().Create(noisy.ctx, s, metav1.CreateOptions{}))
	})
	e.awaitIdle("endpoint_slice")

	waiting := func() float64 { return e.value(`workqueue_depth{name="endpoint_slice"}`) }
	noisy.readyPod("slow", "n", "app", "web")
	noisy.until("its Services are queued", func() bool { return waiting() > services/2 })
	quiet.setReady("p", false)
	quiet.awaitPublished("web", "p(unready)")
	if left := waiting(); left < services/5 {
		t.Errorf("the quiet slice waited until only %v of the %d Services were left", left, services)
	}
}

func TestAHugeSelectorIsRefused(t *testing.T) {
	noisy := endpointWorld(t)
	noisy.zoneNode("n", "north")
	noisy.endpointEngine()
	quiet := noisy.quietService()
	const pods = 100
	noisy.inParallel(pods, func(i int) error { return noisy.tryPod(newPod(fmt.Sprint("p", i), "")) })
	for i := range 11 {
		noisy.serviceSelecting(fmt.Sprint("huge", i), strings.Repeat("!a,", 79_999)+"!a")
	}
	noisy.awaitEvent(noisy.name, "huge10", "InvalidSelector", "239999 bytes, and the limit is 4096")

	noisy.inParallel(pods, func(i int) error { return noisy.patchPod(fmt.Sprint("p", i), `{"metadata": {"labels": {"b": "c"}}}`) })
	quiet.setReady("p", false)
	quiet.awaitPublished("web", "p(unready)")
	equal(noisy, "the slices of a refused Service", 0, len(noisy.slicesOf("huge10")))
}

func TestLeasesAndTheWebhooksRequestsHaveTheirOwnPriorityLevel(t *testing.T) {
	w := addressWorld(t)
	w.defineKinds()
	w.kubectl(w.mustHelm("template", "trimtab", chart, "--kube-version=1.34.0", "--set=serviceAccount.name=engine",
		"-s", "templates/flowcontrol.yaml"), "apply", "-f", "-")
	name := w.home + ".trimtab"
	w.kubectl("", "wait", "--for=condition=Dangling=False", "flowschema", name)
	ours := string(get(w, w.client.FlowcontrolV1().PriorityLevelConfigurations(), name).UID)

	// levels has the priority level that the API server named for each of the engine's requests, by "METHOD path".
	var levels sync.Map
	p := w.proxy()
	p.observe.Store(new(func(request string, response http.Header) {
		levels.Store(request, response.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID))
	}))
	w.addressEngine("--controllers=quota,service-ip", p.flag)
	w.activateAnswer("service.ip", lowestOfRanges("10.96.8.0/24"))
	w.policyQuota("q", "hard: {services: 1}")
	w.expectAllocation("10.96.8.1", "create", "first", "")
	w.expectServiceRefused("AlreadyExists", "create", "first", "")
	w.expectServiceRefused("exceeded quota", "create", "second", "")

	for pattern, wantOurs := range map[string]bool{
		`^(POST|PUT|PATCH) .*/leases`:               true,
		`^(PUT|PATCH) .*/policyquotas/q/status$`:    true,
		`^GET .*/` + w.name + `/policyquotas$`:      true,
		`^GET .*/services/first$`:                   true,
		`^(POST|PUT|PATCH) .*/(configmaps|secrets)`: false,
		`^POST .*/validatingwebhookconfigurations$`: false,
	} {
		matches := regexp.MustCompile(pattern).MatchString
		seen := false
		for request, level := range levels.Range {
			if !matches(request.(string)) {
				continue
			}
			seen = true
			equal(w, fmt.Sprint("whether our level has ", request), wantOurs, level == ours)
		}
		if !seen {
			t.Errorf("the engine made no request like %s", pattern)
		}
	}
}
