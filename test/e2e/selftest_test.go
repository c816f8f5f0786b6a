package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
)

// firewall stands between the API server and an engine's webhooks. It starts closed, and then passes on no byte.
type firewall struct {
	front, back string
	open        atomic.Bool
}

func (w *world) firewall() *firewall {
	w.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	f := &firewall{front: listener.Addr().String(), back: w.loopback()}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(caller)
		}
	}()
	return f
}

func (f *firewall) serve(caller net.Conn) {
	defer func() { _ = caller.Close() }()
	if !f.open.Load() {
		_, _ = io.Copy(io.Discard, caller)
		return
	}
	engine, err := net.Dial("tcp", f.back)
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{caller, engine}, {engine, caller}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1])
			_ = ends[0].Close()
		})
	}
	copying.Wait()
}

func (f *firewall) flags() []string {
	return []string{"--controllers=quota,service-ip", "--webhook-address=" + f.back, "--webhook-url=https://" + f.front}
}

// failRules names each webhook in the cluster that fails closed, with the namespaces that it lists.
func (w *world) failRules() string {
	w.t.Helper()
	return w.kubectl("", "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o", "go-template="+
		`{{range .items}}{{range .webhooks}}{{if eq .failurePolicy "`+string(registrationv1.Fail)+`"}}`+
		`{{.name}}{{range .namespaceSelector.matchExpressions}}{{if eq .operator "In"}}{{.values}}{{end}}{{end}} {{end}}{{end}}{{end}}`)
}

func TestNoRuleIsAddedWhileTheAPIServerCannotReachTheWebhook(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.defineKinds()
	f := w.firewall()
	e := w.engine(f.flags()...)
	w.kubectl(w.manifest("trimtab.dev/v1", "PolicyQuota", "q", "hard: {pods: 1}"), "apply", "-f", "-")
	w.put("pool", moduleAnswering("service.ip", lowestOfRanges("10.96.8.0/24")), "trimtab.dev/point", "service.ip")

	const why = "cannot reach the engine's webhook, so no new rule is registered: its call timed out"
	w.contains(w.awaitState("pool", "Unserved").Message, why)
	w.awaitEvent(w.name, "q", "NotEnforced", why)
	w.until("the quota's status says why", func() bool {
		status, _ := w.quotaStatus("q")
		return len(status.Warnings) == 1 && strings.Contains(status.Warnings[0], why) && status.Hard == nil
	})
	e.awaitMetric("trimtab_webhook_unreachable 1")
	w.contains(w.cli(0, "status").stderr, why)
	w.contains(w.cli(1, "doctor").stdout, "cannot reach instance default: its call timed out", "trimtab-default.self-test."+w.home)
	equal(w, "the rules that fail closed", "", w.failRules())
	w.must(w.tryPod(newPod("first", "")))

	f.open.Store(true)
	w.awaitState("pool", "Active")
	w.expectAllocation("10.96.8.1", "create", "web", "")
	w.awaitUsage("q", "pods=1")
	w.forbidden(w.tryPod(newPod("second", "")), "exceeded quota")
	e.awaitMetric("trimtab_webhook_unreachable 0")
	w.contains(w.cli(0, "doctor").stdout, "the API server reaches instance default")

	// A leader that cannot be reached keeps the rules that are in force, or the quota could be passed. It still removes one.
	w.must(e.Stop())
	f.open.Store(false)
	other := newWorldOn(t, w.cluster)
	other.kubectl(other.manifest("trimtab.dev/v1", "PolicyQuota", "q", "hard: {pods: 1}"), "apply", "-f", "-")
	w.engine(f.flags()...)
	other.awaitEvent(other.name, "q", "NotEnforced", why)
	const serviceRule = "services.service-ip.trimtab.dev "
	equal(w, "the rules that fail closed", "pods.quota.trimtab.dev["+w.name+"] "+serviceRule, w.failRules())
	w.kubectl("", "-n", w.name, "delete", "policyquota", "q")
	w.until("the quota's rule is gone", func() bool { return w.failRules() == serviceRule })
}
