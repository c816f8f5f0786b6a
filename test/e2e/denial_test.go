package e2e

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// denialMessage is the cause that the API server gives while denyEngineWrites is in force.
const denialMessage = "the test denies this write"

// denyEngineWrites has an admission policy refuse one operation on a resource, for this world's engines.
func (w *world) denyEngineWrites(operation, resource string) (allow func()) {
	w.t.Helper()
	return w.denyWrites(operation, resource, "request.userInfo.username == 'system:serviceaccount:"+w.home+":engine'")
}

// denyWrites has an admission policy refuse one operation on a resource, when a condition in CEL holds.
// It returns once the policy is in force. The policy ends with the test, or when allow is called.
func (w *world) denyWrites(operation, resource, condition string) (allow func()) {
	w.t.Helper()
	name := fmt.Sprint("deny-", shared.worlds.Add(1))
	manifest := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [%[2]s], resources: [%[3]s]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}
  validations:
    - expression: "request.?name.orValue('') != '%[1]s' && !(%[4]s)"
      message: %[5]s
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, name, operation, resource, condition, denialMessage)

	// The policy also denies a PodTemplate of its own name, which shows when it is in force.
	denies := func() bool {
		probe := &corev1.PodTemplate{ObjectMeta: named(name), Template: corev1.PodTemplateSpec{Spec: newPod("", "").Spec}}
		_, err := w.client.CoreV1().PodTemplates(w.home).Create(w.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), denialMessage)
	}
	w.kubectl(manifest, "create", "-f", "-")
	w.until("the policy is in force", denies)

	remove := func() {
		// The test's own context has ended when its clean-up runs.
		_, err := w.cluster.Kubectl(context.WithoutCancel(w.ctx), manifest, "delete", "--ignore-not-found", "-f", "-")
		w.must(err)
	}
	w.t.Cleanup(remove)
	return func() {
		remove()
		w.until("the policy has ended", func() bool { return !denies() })
	}
}
