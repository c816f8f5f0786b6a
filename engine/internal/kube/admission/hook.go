package admission

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Hook asks for the creates and updates of one kind.
type Hook struct {
	// Resource's version may be "*".
	Resource     schema.GroupVersionResource
	Subresources []string
	Namespaces   []string
	// Everywhere replaces Namespaces. It selects every namespace that a webhook may cover.
	Everywhere bool
	// When, if set, is a CEL condition that every request must meet to be sent to the engine.
	When string
	// Update is a CEL condition that an update must meet to be sent. Requests that are sent fail while
	// the engine is down, so it must be false for any update that changes no input.
	Update string
}

// clientConfig says how the API server calls a handler, with the present credentials.
func (s *Server) clientConfig(handler string) registrationv1.WebhookClientConfig {
	credentials := s.current()
	path := "/" + handler + "/" + credentials.token
	client := registrationv1.WebhookClientConfig{CABundle: credentials.bundle()}
	if s.options.URL != "" {
		client.URL = new(strings.TrimSuffix(s.options.URL, "/") + path)
	} else {
		client.Service = &registrationv1.ServiceReference{
			Namespace: s.host.Namespace,
			Name:      s.options.Service,
			Path:      &path,
			Port:      new(int32(443)),
		}
	}
	return client
}

// nameSuffix ends the names of a handler's webhooks.
func nameSuffix(handler string) string { return "." + handler + ".trimtab.dev" }

// webhook sets every field that has a default, so that the result compares equal to what the API server stores.
func (s *Server) webhook(handler string, hook Hook) webhook {
	resources := []string{hook.Resource.Resource}
	for _, subresource := range hook.Subresources {
		resources = append(resources, hook.Resource.Resource+"/"+subresource)
	}
	conditions := []registrationv1.MatchCondition{{
		Name:       "changes-an-input",
		Expression: "request.operation != 'UPDATE' || (" + hook.Update + ")",
	}}
	if hook.Resource.GroupResource() == corev1.Resource("services") {
		conditions = append(conditions, registrationv1.MatchCondition{
			Name: "not-the-api-server", Expression: "request.namespace != 'default' || object.metadata.?name.orValue('') != 'kubernetes'",
		})
	}
	if hook.When != "" {
		conditions = append(conditions, registrationv1.MatchCondition{Name: "concerns-us", Expression: hook.When})
	}
	namespaces := metav1.LabelSelectorRequirement{
		Key:      corev1.LabelMetadataName,
		Operator: metav1.LabelSelectorOpIn,
		Values:   slices.Compact(hook.Namespaces),
	}
	if hook.Everywhere {
		namespaces.Operator = metav1.LabelSelectorOpNotIn
		namespaces.Values = []string{metav1.NamespaceSystem, s.host.Namespace}
	}
	return webhook{
		Name:         hook.Resource.GroupResource().String() + nameSuffix(handler),
		ClientConfig: s.clientConfig(handler),
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups:   []string{hook.Resource.Group},
				APIVersions: []string{hook.Resource.Version},
				Resources:   resources,
				Scope:       new(registrationv1.NamespacedScope),
			},
		}},
		NamespaceSelector:       &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{namespaces}},
		ObjectSelector:          &metav1.LabelSelector{},
		MatchConditions:         conditions,
		MatchPolicy:             new(registrationv1.Equivalent),
		FailurePolicy:           new(registrationv1.FailurePolicyType(s.options.FailurePolicy)),
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(Timeout.Seconds())),
		AdmissionReviewVersions: []string{"v1"},
	}
}

// withoutNewCoverage returns the part of want that covers only kinds and namespaces that have covers already.
// So a rule that is in force stays until it is no longer wanted, and none is added.
func withoutNewCoverage(want, have []webhook) (kept []webhook, complete bool) {
	complete = true
	for _, hook := range want {
		i := slices.IndexFunc(have, func(old webhook) bool { return old.Name == hook.Name })
		if i < 0 {
			complete = false
			continue
		}
		wanted, covered := listedNamespaces(hook), listedNamespaces(have[i])
		if wanted == nil || covered == nil {
			kept = append(kept, hook)
			continue
		}
		both := sets.List(sets.New(wanted...).Intersection(sets.New(covered...)))
		complete = complete && len(both) == len(wanted)
		if len(both) > 0 {
			hook.NamespaceSelector = hook.NamespaceSelector.DeepCopy()
			hook.NamespaceSelector.MatchExpressions[0].Values = both
			kept = append(kept, hook)
		}
	}
	return kept, complete
}

// listedNamespaces returns the namespaces that a webhook covers, or nil if it does not list them.
func listedNamespaces(hook webhook) []string {
	for _, requirement := range hook.NamespaceSelector.MatchExpressions {
		if requirement.Key == corev1.LabelMetadataName && requirement.Operator == metav1.LabelSelectorOpIn {
			return requirement.Values
		}
	}
	return nil
}
