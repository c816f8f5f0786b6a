package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLongTextFromAModuleIsCut(t *testing.T) {
	t.Parallel()
	w, d, e := usual(t)
	w.activate("m", rego(`answer := {"fsType": "xfs", input.claim.labels.as: input.claim.annotations.long}`))
	quoting := func(field string) *pvc {
		return w.claim(field, annotated("long", strings.Repeat("<", 44_000)), func(c *pvc) { c.Labels = files{"as": field} })
	}
	w.event(w.name, quoting("deny").Name, "ProvisioningDenied", "<<<")
	w.event(w.name, quoting("error").Name, "ModuleFailed", "<<<", "tried again")
	w.contains(w.bound(quoting("reason")).Annotations["trimtab.dev/decided-by"], `"module":"m"`)
	w.balanced(d, 1)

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
	w, _, e := usual(t, "--retry-interval-max=20ms")
	claim := w.claim("", cloneOf(&pvc{ObjectMeta: named("source")}))
	e.logs("key=" + volumeName(claim) + " failures=30")
	w.activate("m", rego(`answer := {"error": "broken"} if input.claim.dataSource`))
	w.bound(w.claim("source"))
	w.kubectl("", "-n", w.name, "annotate", "pvc", claim.Name, "again=true")
	w.event(w.name, claim.Name, "ModuleFailed", "broken")
}

func TestAClaimOverEightExbibytesIsNamed(t *testing.T) {
	t.Parallel()
	w, d, _ := usual(t)
	w.event(w.name, w.claim("", sized("1e21")).Name, "ProvisioningFailed", "spec.resources.requests.storage")
	equal(w, "calls of CreateVolume", 0, len(d.CreateRequests()))
}

func TestAFailingModuleRefusesWhatOnlyModulesCanPrice(t *testing.T) {
	w := quotaWorld(t)
	w.quotaEngine()
	const rules = `answer := {"usage": {"example.com/credits": to_number(input.object.labels.weight)}}`
	w.prices("credits", rules)
	w.policyQuota("pods", "hard: {pods: 10}")
	w.must(w.tryPod(worker("counted", "", "weight", "two")))
	w.event(w.name, "counted", "ModuleFailed", "going on without this module")
	w.must(w.pods().Delete(w.ctx, "counted", metav1.DeleteOptions{}))

	w.policyQuota("credits", "hard: {example.com/credits: 1}")
	w.must(w.tryPod(worker("full", "", "weight", "1")))
	w.forbidden(w.tryPod(worker("free", "", "weight", "two")), "failed quota: credits", "to_number")
	w.event(w.name, "free", "ModuleFailed", "the create was refused")

	w.prices("credits", rules, "module.yaml", "onError: skip")
	w.must(w.tryPod(worker("free", "", "weight", "two")))
}
