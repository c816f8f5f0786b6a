//go:build node

package chart

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// webhook is what the tests read of a mutating or a validating webhook.
type webhook struct {
	name     string
	mutating bool
	policy   admissionv1.FailurePolicyType
	client   admissionv1.WebhookClientConfig
}

// webhooks lists every webhook in the cluster.
func (w world) webhooks() ([]webhook, error) {
	api := w.cluster.Client.AdmissionregistrationV1()
	mutating, err := api.MutatingWebhookConfigurations().List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	validating, err := api.ValidatingWebhookConfigurations().List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}

	var all []webhook
	for _, configuration := range mutating.Items {
		for _, hook := range configuration.Webhooks {
			all = append(all, webhook{name: hook.Name, mutating: true, policy: *hook.FailurePolicy, client: hook.ClientConfig})
		}
	}
	for _, configuration := range validating.Items {
		for _, hook := range configuration.Webhooks {
			all = append(all, webhook{name: hook.Name, policy: *hook.FailurePolicy, client: hook.ClientConfig})
		}
	}
	return all, nil
}

// failRules lists the webhooks that refuse a request if they cannot be called.
func (w world) failRules() []webhook {
	w.t.Helper()
	hooks, err := w.webhooks()
	w.must(err)
	return slices.DeleteFunc(hooks, func(hook webhook) bool { return hook.policy != admissionv1.Fail })
}

// wantFailRulesThroughService requires that a create which succeeds has passed through the release's Service.
func (w world) wantFailRulesThroughService(r release) {
	w.t.Helper()
	var mutating, validating bool
	for _, hook := range w.failRules() {
		service := hook.client.Service
		if service == nil || service.Namespace != r.name || service.Name != r.name {
			w.t.Errorf("the webhook %s is called at %v, want the release's Service", hook.name, service)
		}
		mutating = mutating || hook.mutating
		validating = validating || !hook.mutating
	}
	if !mutating || !validating {
		w.t.Errorf("want a Fail rule of each kind; mutating: %t, validating: %t", mutating, validating)
	}
}
