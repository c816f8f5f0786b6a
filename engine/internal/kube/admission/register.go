package admission

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// propagation is how long to wait for a new configuration to take effect. It is ten times what an API server was measured to take.
const propagation = 100 * time.Millisecond

// repairRetry is short, since nothing is enforced while a configuration is missing.
const repairRetry = 5 * time.Second

// These are the values of the argument that chooses between the two webhook configurations.
const (
	validatingConfig = false
	mutatingConfig   = true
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

// registration is the leader's part of a Server.
type registration struct {
	repairs *kube.Queue[struct{}]

	registering sync.Mutex
	// wanted maps a handler's name to its hooks.
	wanted map[string][]Hook
	// swept records whether the configurations of earlier instances have been removed. Its key is mutatingConfig or validatingConfig.
	swept map[bool]bool
}

func (s *Server) prepareRegistration() {
	s.wanted = map[string][]Hook{}
	s.swept = map[bool]bool{}
	repair := func(ctx context.Context, _ struct{}) (kube.Result, error) {
		s.registering.Lock()
		defer s.registering.Unlock()
		return kube.Result{}, errors.Join(s.write(ctx, validatingConfig), s.write(ctx, mutatingConfig))
	}
	s.repairs = kube.NewQueue(s.host, kube.QueueOptions{Name: "webhook_registration", RetryMax: repairRetry}, repair)
}

// Covers reports whether a webhook may be asked about a kind in a namespace.
// It excludes what the control plane and the engine need in order to start.
func (s *Server) Covers(resource schema.GroupResource, namespace string) bool {
	exemptNamespace := namespace == metav1.NamespaceSystem || namespace == s.host.Namespace
	exemptResource := resource == schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"} ||
		resource == schema.GroupResource{Group: "networking.k8s.io", Resource: "ipaddresses"}
	return !exemptNamespace && !exemptResource
}

// Register replaces a handler's hooks, and returns when they are in force.
func (s *Server) Register(ctx context.Context, handler string, hooks []Hook) error {
	s.registering.Lock()
	defer s.registering.Unlock()
	s.wanted[handler] = hooks
	err := s.write(ctx, s.handlers[handler].mutates)
	if err != nil {
		s.repairs.Add(struct{}{}) // The repair queue may retry sooner than the caller does.
	}
	return err
}

// Lead repairs the configurations when somebody edits them, or when the certificate changes.
// Only the leader may call it.
func (s *Server) Lead(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	watch := func(configurations kube.Resource[*metav1.PartialObjectMetadata]) {
		ours := kube.Private(s.host, configurations.Named(s.name))
		ours.Watch(func(_, _ *metav1.PartialObjectMetadata) { s.repairs.Add(struct{}{}) })
		running.Go(func() { ours.Run(ctx) })
	}
	if len(s.names(validatingConfig)) > 0 {
		watch(validatingResource())
	}
	if len(s.names(mutatingConfig)) > 0 {
		watch(mutatingResource())
	}
	s.repairs.Run(ctx)
	return nil
}

// names lists either the mutating or the validating handlers.
func (s *Server) names(mutating bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.handlers)), func(name string) bool { return s.handlers[name].mutates != mutating })
}

func (s *Server) write(ctx context.Context, mutating bool) error {
	names := s.names(mutating)
	// A new leader waits until every handler has called Register. Otherwise it could remove a webhook that is still needed.
	unregistered := func(name string) bool {
		_, registered := s.wanted[name]
		return !registered
	}
	if len(names) == 0 || slices.ContainsFunc(names, unregistered) {
		return nil
	}
	var want []registrationv1.ValidatingWebhook
	for _, name := range names {
		for _, hook := range s.wanted[name] {
			hook.Namespaces = slices.DeleteFunc(slices.Sorted(slices.Values(hook.Namespaces)), func(namespace string) bool {
				return !s.Covers(hook.Resource.GroupResource(), namespace)
			})
			if len(hook.Namespaces) > 0 || hook.Everywhere {
				want = append(want, s.webhook(name, hook))
			}
		}
	}
	slices.SortFunc(want, func(a, b registrationv1.ValidatingWebhook) int { return strings.Compare(a.Name, b.Name) })
	write := s.writeValidating
	if mutating {
		write = s.writeMutating
	}
	err := write(ctx, want, !s.swept[mutating])
	s.swept[mutating] = s.swept[mutating] || err == nil
	return err
}

// webhook sets every field that has a default, so that the result compares equal to what the API server stores.
func (s *Server) webhook(handler string, hook Hook) registrationv1.ValidatingWebhook {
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
	return registrationv1.ValidatingWebhook{
		Name:         hook.Resource.GroupResource().String() + "." + handler + ".trimtab.dev",
		ClientConfig: client,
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
