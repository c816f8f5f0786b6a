//go:build node

package chart

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/trimtab/trimtab/test/node"
)

// installBehindFirewall installs the release while the API server cannot reach the webhook's port, and then opens the port.
// It leaves the address module in use.
func installBehindFirewall(w world, r release) {
	const namespace, why = "firewalled", "its call timed out"
	open := w.blockWebhookPort()
	w.helm("install", r, "")
	w.awaitRollout(r.name, r.name)

	// The quota and the module each want a Fail rule.
	w.createNamespace(namespace, nil)
	w.applyQuota(namespace, 1)
	manifest, err := exec.CommandContext(w.ctx, r.version.engine(),
		"pack", w.writeModule("addresses", addressModule(moduleRange)), "--namespace", r.name).Output()
	w.must(err)
	w.apply(r.name, "%s", manifest)
	w.await("the module's status says why it is not asked", func() error {
		statuses, err := w.moduleStatuses(r)
		if err == nil && !strings.Contains(statuses["addresses"].Message, why) {
			return fmt.Errorf("it is %+v", statuses["addresses"])
		}
		return err
	})

	output, err := w.engine(r, "doctor")
	if exit := new(exec.ExitError); !errors.As(err, &exit) || exit.ExitCode() != 1 {
		w.t.Errorf("doctor gave %v, want the exit status 1", err)
	}
	w.wantText(output, why)
	w.wantText(output, "--set hostNetwork=true")
	for _, hook := range w.failRules() {
		w.t.Errorf("the Fail rule %s is registered", hook.name)
	}
	_, err = w.createService(w.ctx, namespace)
	w.must(errors.Join(err, w.createConfigMap(w.ctx, namespace)))

	open()
	w.awaitActive(r)
	w.awaitAddressWebhook()
	w.await("the quota is enforced", func() error { return w.checkQuotaRefuses(w.ctx, namespace) })
	w.wantFailRulesThroughService(r)
}

// blockWebhookPort drops packets from the node, where the API server runs, to the port in any pod.
// The rule exists only in the test's network namespace.
func (w world) blockWebhookPort() (open func()) {
	w.t.Helper()
	rule := []string{"OUTPUT", "--protocol", "tcp", "--destination", node.PodRange, "--dport", "9443", "--jump", "DROP"}
	iptables := func(operation string) {
		output, err := exec.Command("iptables", slices.Concat([]string{"--wait", operation}, rule)...).CombinedOutput()
		if err != nil {
			w.t.Fatalf("iptables %s: %v: %s", operation, err, output)
		}
	}
	iptables("--insert")
	open = sync.OnceFunc(func() { iptables("--delete") })
	w.t.Cleanup(open)
	return open
}
