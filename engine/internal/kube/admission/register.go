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
	registrationinformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// propagation is ten times what an API server took to act on a new configuration.
const propagation = 100 * time.Millisecond

// repairRetry is short, since nothing is enforced while a configuration is missing.
const repairRetry = 5 * time.Second

// Hook asks for the creates and updates of one kind.
type Hook struct {
	// Resource's version may be "*".
	Resource     schema.GroupVersionResource
	Subresources []string
	Namespaces   []string
	// Everywhere, in place of Namespaces, is all that may be covered.
	Everywhere bool
	// When, if set, is a CEL condition for any request to be sent.
	When string
	// Update is a CEL condition for an update to be sent. A dead engine blocks
	// what is sent, so it must be false for any update that changes no input.
	Update string
}

// registration is the leader's part of a Server.
type registration struct {
	repairs *kube.Queue[struct{}]

	registering sync.Mutex
	// wanted is by handler.
	wanted map[string][]Hook
	// swept is by whether the configuration mutates.
	swept map[bool]bool
}

func (s *Server) prepareRegistration() {
	s.wanted, s.swept = map[string][]Hook{}, map[bool]bool{}
	s.repairs = kube.NewQueue(s.host, kube.QueueOptions{Name: "webhook_registration", RetryMax: repairRetry}, func(ctx context.Context, _ struct{}) (kube.Result, error) {
		s.registering.Lock()
		defer s.registering.Unlock()
		return kube.Result{}, errors.Join(s.write(ctx, false), s.write(ctx, true))
	})
}

// Covers reports whether a webhook may be asked about a kind in a namespace.
// The rest is what the control plane and the engine need in order to start.
func (s *Server) Covers(resource schema.GroupResource, namespace string) bool {
	return namespace != metav1.NamespaceSystem && namespace != s.host.Namespace &&
		resource != schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"} &&
		resource != schema.GroupResource{Group: "networking.k8s.io", Resource: "ipaddresses"}
}

// Register replaces a handler's hooks, and returns when they are in force.
func (s *Server) Register(ctx context.Context, handler string, hooks []Hook) error {
	s.registering.Lock()
	defer s.registering.Unlock()
	s.wanted[handler] = hooks
	err := s.write(ctx, s.handlers[handler].mutates)
	if err != nil {
		s.repairs.Add(struct{}{}) // which tries again sooner than the caller may
	}
	return err
}

// Lead is for the leader. It puts the configuration right when somebody edits it,
// or the certificate changes.
func (s *Server) Lead(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	watch := func(ours cache.SharedIndexInformer) {
		kube.WatchObjects(ours, func(_, _ metav1.Object) { s.repairs.Add(struct{}{}) })
		running.Go(func() { ours.RunWithContext(ctx) })
	}
	if len(s.names(false)) > 0 {
		watch(registrationinformers.NewFilteredValidatingWebhookConfigurationInformer(s.host.Control, 0, cache.Indexers{}, s.onlyOurs))
	}
	if len(s.names(true)) > 0 {
		watch(registrationinformers.NewFilteredMutatingWebhookConfigurationInformer(s.host.Control, 0, cache.Indexers{}, s.onlyOurs))
	}
	s.repairs.Run(ctx)
	return nil
}

// names lists the handlers of one kind.
func (s *Server) names(mutating bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.handlers)), func(name string) bool { return s.handlers[name].mutates != mutating })
}

func (s *Server) write(ctx context.Context, mutating bool) error {
	names := s.names(mutating)
	// A new leader must not take down what it has yet to hear is needed.
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { _, heard := s.wanted[name]; return !heard }) {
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

// webhook gives every default, so that what is stored compares equal.
func (s *Server) webhook(handler string, hook Hook) registrationv1.ValidatingWebhook {
	credentials := s.current()
	path, client := "/"+handler+"/"+credentials.token, registrationv1.WebhookClientConfig{CABundle: credentials.bundle()}
	if s.options.URL != "" {
		client.URL = new(strings.TrimSuffix(s.options.URL, "/") + path)
	} else {
		client.Service = &registrationv1.ServiceReference{Namespace: s.host.Namespace, Name: s.options.Service, Path: &path, Port: new(int32(443))}
	}
	resources := []string{hook.Resource.Resource}
	for _, subresource := range hook.Subresources {
		resources = append(resources, hook.Resource.Resource+"/"+subresource)
	}
	conditions := []registrationv1.MatchCondition{{Name: "changes-an-input", Expression: "request.operation != 'UPDATE' || (" + hook.Update + ")"}}
	if hook.Resource.GroupResource() == corev1.Resource("services") {
		conditions = append(conditions, registrationv1.MatchCondition{
			Name: "not-the-api-server", Expression: "request.namespace != 'default' || object.metadata.?name.orValue('') != 'kubernetes'",
		})
	}
	if hook.When != "" {
		conditions = append(conditions, registrationv1.MatchCondition{Name: "concerns-us", Expression: hook.When})
	}
	namespaces := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: slices.Compact(hook.Namespaces)}
	if hook.Everywhere {
		namespaces.Operator, namespaces.Values = metav1.LabelSelectorOpNotIn, []string{metav1.NamespaceSystem, s.host.Namespace}
	}
	return registrationv1.ValidatingWebhook{
		Name:         hook.Resource.GroupResource().String() + "." + handler + ".trimtab.dev",
		ClientConfig: client,
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{hook.Resource.Group}, APIVersions: []string{hook.Resource.Version}, Resources: resources, Scope: new(registrationv1.NamespacedScope),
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
