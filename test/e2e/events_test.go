package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLongTextFromAModuleIsCut(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.activate("m", rego(`answer := {"fsType": "xfs", input.claim.labels.as: input.claim.annotations.long}`))
	quoting := func(field string) *pvc {
		return w.claim(field, annotated("long", strings.Repeat("<", 44_000)), func(c *pvc) { c.Labels = files{"as": field} })
	}
	w.awaitEvent(w.name, quoting("deny").Name, "ProvisioningDenied", "<<<")
	w.awaitEvent(w.name, quoting("error").Name, "ModuleFailed", "<<<", "tried again")
	w.contains(w.bound(quoting("reason")).Annotations["trimtab.dev/decided-by"], `"module":"m"`)
	w.awaitNoLeaks(d, 1)

	events, err := w.client.CoreV1().Events(w.name).List(w.ctx, metav1.ListOptions{})
	w.must(err)
	for _, event := range events.Items {
		// The library adds a few words to an Event that stands for several.
		if len(event.Message) > 1100 {
			t.Errorf("a %s Event has %d bytes", event.Reason, len(event.Message))
		}
	}
	for line := range strings.Lines(e.Log()) {
		if len(line) > 10_000 {
			t.Fatalf("a line of the log has %d bytes", len(line))
		}
	}
}

func TestManyEventsOfOneReasonHideNoOther(t *testing.T) {
	t.Parallel()
	w, _, e := newStorageWorld(t, "--retry-interval-max=20ms")
	claim := w.claim("", cloneOf(&pvc{ObjectMeta: named("source")}))
	e.awaitLog("key=" + volumeName(claim) + " failures=30")
	w.activate("m", rego(`answer := {"error": "broken"} if input.claim.dataSource`))
	w.bound(w.claim("source"))
	w.kubectl("", "-n", w.name, "annotate", "pvc", claim.Name, "again=true")
	w.awaitEvent(w.name, claim.Name, "ModuleFailed", "broken")
}

func TestAClaimOverEightExbibytesIsNamed(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	w.awaitEvent(w.name, w.claim("", sized("1e21")).Name, "ProvisioningFailed", "spec.resources.requests.storage")
	equal(w, "calls of CreateVolume", 0, len(d.CreateRequests()))
}

func TestAFailingModuleRefusesWhatOnlyModulesCanPrice(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	const rules = `answer := {"usage": {"example.com/credits": to_number(input.object.labels.weight)}}`
	w.activateUsageRules("credits", rules)
	w.policyQuota("pods", "hard: {pods: 10}")
	w.must(w.tryPod(newPod("counted", "", "weight", "two")))
	w.awaitEvent(w.name, "counted", "ModuleFailed", "going on without this module")
	w.must(w.pods().Delete(w.ctx, "counted", metav1.DeleteOptions{}))

	w.policyQuota("credits", "hard: {example.com/credits: 1}")
	w.must(w.tryPod(newPod("full", "", "weight", "1")))
	w.forbidden(w.tryPod(newPod("free", "", "weight", "two")), "failed quota: credits", "to_number")
	w.awaitEvent(w.name, "free", "ModuleFailed", "the create was refused")

	w.activateUsageRules("credits", rules, "module.yaml", "onError: skip")
	w.must(w.tryPod(newPod("free", "", "weight", "two")))
}
