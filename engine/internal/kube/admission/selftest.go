package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// The self-test is a dry run of creating a Lease, which a webhook of its own selects by a label.
// That webhook fails open, and covers nothing else. A replica that gets the call answers with a warning.
// Each kind of configuration in use has such a webhook, since the API server has a client certificate for each.
const (
	selfTestHandler = "self-test"
	selfTestLabel   = "trimtab.dev/self-test"
	selfTestWarning = "trimtab's self-test has passed"

	selfTestTimeout = 5 * time.Second
	// selfTestPeriod is the time between two tests that pass.
	selfTestPeriod = 30 * time.Second
	// selfTestGrace is how long tests must fail before that counts. A new configuration or endpoint takes a moment to work.
	selfTestGrace = 5 * time.Second
	// selfTestRetryMax is the longest time between two tests that fail.
	selfTestRetryMax = 3 * time.Second
)

// These are the errors of a self-test whose call did not arrive.
var (
	ErrCallTimedOut = errors.New("its call timed out; open the webhook's port to the control plane in the firewall and in NetworkPolicies, " +
		"or if the control plane has no route to pods, set the chart's hostNetwork")
	ErrCallFailed = errors.New("its call failed at once; check that the engine's pods are ready, " +
		"that --webhook-service or --webhook-url leads to them, and that no firewall or proxy is in between")
)

// errUntested is the result until the first one is known.
var errUntested = errors.New("the self-test of the engine's webhook has no result yet")

// SelfTestName is the name of the self-test's webhook configuration. The chart's ClusterRole has it too.
func SelfTestName(namespace, instance string) string {
	return namePrefix + instance + selfTestInfix + namespace
}

const selfTestInfix = ".self-test."

// TestReach has the API server call an instance's webhook once, and says why if that fails. It stores nothing.
func TestReach(ctx context.Context, client kubernetes.Interface, clock clock.PassiveClock, namespace, instance string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "trimtab-self-test-",
		Labels:       map[string]string{selfTestLabel: kube.DNSLabel(instance)},
	}}
	start := clock.Now()
	result := client.CoordinationV1().RESTClient().Post().Namespace(namespace).Resource("leases").
		Param("dryRun", metav1.DryRunAll).Body(lease).WarningHandlerWithContext(rest.NoWarnings{}).Do(ctx)
	passed := slices.ContainsFunc(result.Warnings(), func(warning utilnet.WarningHeader) bool { return warning.Text == selfTestWarning })

	// The API server keeps the cause of a call that fails open to its own log. The time that it took tells the two usual ones apart.
	switch {
	case result.Error() != nil:
		return result.Error()
	case passed:
		return nil
	case clock.Since(start) >= selfTestTimeout:
		return ErrCallTimedOut
	}
	return ErrCallFailed
}

// answerSelfTest passes the test, unless the engine would refuse the same caller at its other webhooks.
func answerSelfTest(request *admissionv1.AdmissionRequest, untrusted error) *admissionv1.AdmissionResponse {
	if untrusted != nil {
		return &admissionv1.AdmissionResponse{UID: request.UID, Result: &metav1.Status{Message: untrusted.Error()}}
	}
	return &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true, Warnings: []string{selfTestWarning}}
}

// selfTest is the leader's knowledge of whether the API server reaches the webhooks.
type selfTest struct {
	server *Server
	queue  *kube.Queue[struct{}]
	// unreachable has a value only on the leader, once there is a result.
	unreachable *prometheus.GaugeVec
	// onReachable is called when a failure has ended.
	onReachable []func()
	// failingSince is zero while tests pass. Only the queue's one worker uses it.
	failingSince time.Time

	// known is closed once there is a result.
	known   chan struct{}
	mu      sync.Mutex
	problem error
}

func newSelfTest(s *Server) *selfTest {
	t := &selfTest{server: s, known: make(chan struct{}), problem: errUntested}
	t.unreachable = promauto.With(s.host.Metrics).NewGaugeVec(prometheus.GaugeOpts{
		Name: "trimtab_webhook_unreachable",
		Help: "On the leader: 1 while the API server cannot reach the webhooks, so that no new rule is registered.",
	}, nil)
	t.queue = kube.NewQueue(s.host, kube.QueueOptions{Name: "webhook_self_test"}, t.run)
	t.queue.Add(struct{}{})
	return t
}

// OnReachable calls notify each time that the self-test passes after a failure, once the rules are registered. Call it before Lead.
func (s *Server) OnReachable(notify func()) {
	s.selfTest.onReachable = append(s.selfTest.onReachable, notify)
}

// result is nil while new rules may be registered.
func (t *selfTest) result() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// awaitResult returns once the first result is known, or ctx has ended.
func (t *selfTest) awaitResult(ctx context.Context) {
	select {
	case <-t.known:
	case <-ctx.Done():
	}
}

func (t *selfTest) run(ctx context.Context, _ struct{}) (kube.Result, error) {
	host := t.server.host
	start := host.Clock.Now()
	err := t.try(ctx)
	if err == nil {
		t.failingSince = time.Time{}
		t.record(ctx, nil)
		return kube.Result{After: selfTestPeriod}, nil
	}

	if t.failingSince.IsZero() {
		t.failingSince = start
	}
	failingFor := host.Clock.Since(t.failingSince)
	if failingFor >= selfTestGrace && ctx.Err() == nil {
		t.record(ctx, fmt.Errorf("the API server cannot reach the engine's webhook, so no new rule is registered: %w", err))
	}
	return kube.Result{After: min(propagation+failingFor/4, selfTestRetryMax)}, nil
}

func (t *selfTest) try(ctx context.Context) error {
	s := t.server
	ctx, cancel := context.WithTimeout(ctx, 2*selfTestTimeout+Timeout)
	defer cancel()
	s.registering.Lock()
	err := s.writeSelfTest(ctx)
	s.registering.Unlock()
	if err != nil {
		return err
	}
	return TestReach(ctx, s.host.Control, s.host.Clock, s.host.Namespace, s.host.Instance)
}

// record stores a result, and tells operators if it is news.
func (t *selfTest) record(ctx context.Context, problem error) {
	t.mu.Lock()
	before := t.problem
	t.problem = problem
	t.mu.Unlock()
	isFirst := errors.Is(before, errUntested)
	if isFirst {
		close(t.known)
	}

	host := t.server.host
	switch {
	case problem != nil && (before == nil || before.Error() != problem.Error()):
		t.unreachable.WithLabelValues().Set(1)
		host.Log.Error(problem.Error())
		host.SetWebhookProblem(problem.Error())
	case problem == nil && before != nil:
		// The rules come first, so that a module is not reported Active before it is asked.
		if _, err := t.server.repair(ctx, struct{}{}); err != nil {
			t.server.repairs.Add(struct{}{})
		}
		t.unreachable.WithLabelValues().Set(0)
		host.Log.Info("the API server reaches the webhooks")
		host.SetWebhookProblem("")
		for _, notify := range t.onReachable {
			notify()
		}
	}
}

// writeSelfTest registers the self-test's webhooks. The caller holds the lock registering.
func (s *Server) writeSelfTest(ctx context.Context) error {
	hook := s.webhook(selfTestHandler, Hook{
		Resource:   coordinationv1.SchemeGroupVersion.WithResource("leases"),
		Namespaces: []string{s.host.Namespace},
	})
	hook.Rules[0].Operations = []registrationv1.OperationType{registrationv1.Create}
	hook.ObjectSelector.MatchLabels = map[string]string{selfTestLabel: kube.DNSLabel(s.host.Instance)}
	hook.MatchConditions = nil
	hook.FailurePolicy = new(registrationv1.Ignore)
	hook.TimeoutSeconds = new(int32(selfTestTimeout.Seconds()))
	for _, k := range s.kinds() {
		err := s.ensure(ctx, k, SelfTestName(s.host.Namespace, s.host.Instance), func([]webhook) []webhook { return []webhook{hook} })
		if err != nil {
			return err
		}
	}
	return nil
}
