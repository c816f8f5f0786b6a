package webhook

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	registrationinformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/loop"
)

// propagation is ten times what an API server took to act on a new configuration.
const propagation = 100 * time.Millisecond

// namespaceLabel says which installation a configuration is of.
const namespaceLabel = "trimtab.dev/namespace"

// Hook asks for the creates and updates of one kind.
type Hook struct {
	// Resource's version may be "*".
	Resource     schema.GroupVersionResource
	Subresources []string
	Namespaces   []string
	// Update is a CEL condition for an update to be sent. A dead engine blocks
	// what is sent, so it must be false for any update that changes no input.
	Update string
}

// registration is the leader's part of a Server.
type registration struct {
	repairs *loop.Queue[struct{}]

	registering sync.Mutex
	// wanted is by validator.
	wanted map[string][]Hook
	swept  bool
}

func (s *Server) prepareRegistration() {
	s.wanted = map[string][]Hook{}
	s.repairs = loop.NewQueue(s.host, loop.QueueOptions{Name: "webhook_registration", RetryMax: time.Minute}, func(ctx context.Context, _ struct{}) (loop.Result, error) {
		s.registering.Lock()
		defer s.registering.Unlock()
		return loop.Result{}, s.write(ctx)
	})
}

// Covers reports whether a webhook may be asked about a kind in a namespace.
// The rest is what the control plane and the engine need in order to start.
func (s *Server) Covers(resource schema.GroupResource, namespace string) bool {
	return namespace != metav1.NamespaceSystem && namespace != s.host.Namespace &&
		resource != schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"} &&
		resource != schema.GroupResource{Group: "networking.k8s.io", Resource: "ipaddresses"}
}

// Register replaces a validator's hooks, and returns when they are in force.
func (s *Server) Register(ctx context.Context, validator string, hooks []Hook) error {
	s.registering.Lock()
	defer s.registering.Unlock()
	s.wanted[validator] = hooks
	return s.write(ctx)
}

// Run is for the leader. It puts the configuration right when somebody edits it,
// or the certificate changes.
func (s *Server) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ours := registrationinformers.NewFilteredValidatingWebhookConfigurationInformer(s.host.Control, 0, cache.Indexers{}, s.onlyOurs)
	loop.Watch(ours, func(_, _ *registrationv1.ValidatingWebhookConfiguration) { s.repairs.Add(struct{}{}) })
	running.Go(func() { ours.RunWithContext(ctx) })
	s.repairs.Run(ctx)
	return nil
}

func (s *Server) write(ctx context.Context) error {
	// A new leader must not take down what it has yet to hear is needed.
	if len(s.wanted) < len(s.validators) {
		return nil
	}
	var want []registrationv1.ValidatingWebhook
	for _, validator := range slices.Sorted(maps.Keys(s.wanted)) {
		for _, hook := range s.wanted[validator] {
			hook.Namespaces = slices.DeleteFunc(slices.Sorted(slices.Values(hook.Namespaces)), func(namespace string) bool {
				return !s.Covers(hook.Resource.GroupResource(), namespace)
			})
			if len(hook.Namespaces) > 0 {
				want = append(want, s.webhook(validator, hook))
			}
		}
	}
	slices.SortFunc(want, func(a, b registrationv1.ValidatingWebhook) int { return strings.Compare(a.Name, b.Name) })

	client := s.host.Control.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	if !s.swept {
		if err := s.sweep(ctx); err != nil {
			return err
		}
	}
	have, err := client.Get(ctx, s.name, metav1.GetOptions{})
	switch missing := apierrors.IsNotFound(err); {
	case missing && want == nil, err == nil && want != nil && equality.Semantic.DeepEqual(have.Webhooks, want):
		return nil
	case missing:
		_, err = client.Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
			// AKS would otherwise edit the namespace selectors, and we would edit them back.
			ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{namespaceLabel: s.host.Namespace}, Annotations: map[string]string{"admissions.enforcer/disabled": "true"}},
			Webhooks:   want,
		}, metav1.CreateOptions{})
	case err == nil && want == nil:
		err = client.Delete(ctx, s.name, loop.Exactly(have))
	case err == nil:
		have.Webhooks = want
		_, err = client.Update(ctx, have, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("register the webhooks: %w", err)
	}
	s.host.Clock.Sleep(propagation)
	return nil
}

// sweep removes what this deployment registered under an earlier --instance. It
// leads here, where its certificate and token are unknown, so it would refuse everything.
func (s *Server) sweep(ctx context.Context) error {
	client := s.host.Control.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	found, err := client.List(ctx, metav1.ListOptions{LabelSelector: namespaceLabel + "=" + s.host.Namespace})
	if err != nil {
		return fmt.Errorf("list the webhook configurations: %w", err)
	}
	for _, other := range found.Items {
		if other.Name == s.name || !slices.ContainsFunc(other.Webhooks, func(w registrationv1.ValidatingWebhook) bool {
			to := w.ClientConfig
			return (to.Service != nil && to.Service.Name == s.options.Service) ||
				(to.URL != nil && s.options.URL != "" && strings.HasPrefix(*to.URL, strings.TrimSuffix(s.options.URL, "/")+"/"))
		}) {
			continue
		}
		s.host.Log.Warn("removing the webhook configuration of an earlier --instance", "name", other.Name)
		if err := client.Delete(ctx, other.Name, loop.Exactly(&other)); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("remove the webhook configuration %s: %w", other.Name, err)
		}
	}
	s.swept = true
	return nil
}

// webhook gives every default, so that what is stored compares equal.
func (s *Server) webhook(validator string, hook Hook) registrationv1.ValidatingWebhook {
	credentials := s.current()
	path, client := "/"+validator+"/"+credentials.token, registrationv1.WebhookClientConfig{CABundle: credentials.bundle()}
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
	return registrationv1.ValidatingWebhook{
		Name:         hook.Resource.GroupResource().String() + "." + validator + ".trimtab.dev",
		ClientConfig: client,
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{hook.Resource.Group}, APIVersions: []string{hook.Resource.Version}, Resources: resources, Scope: new(registrationv1.NamespacedScope),
			},
		}},
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: slices.Compact(hook.Namespaces)},
		}},
		ObjectSelector:          &metav1.LabelSelector{},
		MatchConditions:         conditions,
		MatchPolicy:             new(registrationv1.Equivalent),
		FailurePolicy:           new(registrationv1.FailurePolicyType(s.options.FailurePolicy)),
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(Timeout.Seconds())),
		AdmissionReviewVersions: []string{"v1"},
	}
}
