package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// namespaceLabel says which installation a configuration belongs to.
const namespaceLabel = "trimtab.dev/namespace"

const (
	validatingKind = "ValidatingWebhookConfiguration"
	mutatingKind   = "MutatingWebhookConfiguration"
)

// referenceTo names a configuration for its Events.
func referenceTo(kind string, configuration metav1.Object) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: registrationv1.SchemeGroupVersion.String(),
		Kind:       kind,
		Name:       configuration.GetName(),
		UID:        configuration.GetUID(),
	}
}

// owners reads the ClusterRole of --webhook-owner each time. One that was deleted and recreated
// has a new UID, and the garbage collector would delete a configuration that named the old one.
func (s *Server) owners(ctx context.Context) ([]metav1.OwnerReference, error) {
	if s.options.Owner == "" {
		return nil, nil
	}
	role, err := s.host.Control.RbacV1().ClusterRoles().Get(ctx, s.options.Owner, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("--webhook-owner: %w", err)
	}
	return []metav1.OwnerReference{{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: role.Name, UID: role.UID}}, nil
}

// configurations is the client of validating or of mutating configurations.
type configurations[C, List any] interface {
	Get(context.Context, string, metav1.GetOptions) (*C, error)
	List(context.Context, metav1.ListOptions) (*List, error)
	Create(context.Context, *C, metav1.CreateOptions) (*C, error)
	Update(context.Context, *C, metav1.UpdateOptions) (*C, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// kind has what differs between validating and mutating configurations.
type kind[C, List, W any] struct {
	name   string
	client configurations[C, List]
	items  func(*List) []C
	parts  func(*C) (*metav1.ObjectMeta, *[]W)
	target func(W) registrationv1.WebhookClientConfig
}

func (s *Server) writeValidating(ctx context.Context, want []registrationv1.ValidatingWebhook, sweep bool) error {
	type (
		c = registrationv1.ValidatingWebhookConfiguration
		l = registrationv1.ValidatingWebhookConfigurationList
		w = registrationv1.ValidatingWebhook
	)
	return kind[c, l, w]{
		name:   validatingKind,
		client: s.host.Control.AdmissionregistrationV1().ValidatingWebhookConfigurations(),
		items:  func(list *l) []c { return list.Items },
		parts:  func(obj *c) (*metav1.ObjectMeta, *[]w) { return &obj.ObjectMeta, &obj.Webhooks },
		target: func(hook w) registrationv1.WebhookClientConfig { return hook.ClientConfig },
	}.write(ctx, s, want, sweep)
}

func (s *Server) writeMutating(ctx context.Context, like []registrationv1.ValidatingWebhook, sweep bool) error {
	type (
		c = registrationv1.MutatingWebhookConfiguration
		l = registrationv1.MutatingWebhookConfigurationList
		w = registrationv1.MutatingWebhook
	)
	var want []w
	for _, v := range like {
		want = append(want, w{
			Name:                    v.Name,
			ClientConfig:            v.ClientConfig,
			Rules:                   v.Rules,
			FailurePolicy:           v.FailurePolicy,
			MatchPolicy:             v.MatchPolicy,
			NamespaceSelector:       v.NamespaceSelector,
			ObjectSelector:          v.ObjectSelector,
			SideEffects:             v.SideEffects,
			TimeoutSeconds:          v.TimeoutSeconds,
			AdmissionReviewVersions: v.AdmissionReviewVersions,
			MatchConditions:         v.MatchConditions,
			ReinvocationPolicy:      new(registrationv1.NeverReinvocationPolicy),
		})
	}
	return kind[c, l, w]{
		name:   mutatingKind,
		client: s.host.Control.AdmissionregistrationV1().MutatingWebhookConfigurations(),
		items:  func(list *l) []c { return list.Items },
		parts:  func(obj *c) (*metav1.ObjectMeta, *[]w) { return &obj.ObjectMeta, &obj.Webhooks },
		target: func(hook w) registrationv1.WebhookClientConfig { return hook.ClientConfig },
	}.write(ctx, s, want, sweep)
}

func (k kind[C, List, W]) write(ctx context.Context, s *Server, want []W, sweep bool) error {
	if sweep {
		if err := k.sweep(ctx, s); err != nil {
			return err
		}
	}
	var owners []metav1.OwnerReference
	if want != nil {
		var err error
		owners, err = s.owners(ctx)
		if err != nil {
			return err
		}
	}
	have, err := k.client.Get(ctx, s.name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if err != nil {
		have = new(C)
	}
	meta, hooks := k.parts(have)
	sameHooks := err == nil && want != nil && equality.Semantic.DeepEqual(*hooks, want)
	sameOwners := owners == nil || slices.Equal(meta.OwnerReferences, owners)
	switch {
	case missing && want == nil, sameHooks && sameOwners:
		return nil
	case err == nil && cmp.Or(meta.Labels[namespaceLabel], s.host.Namespace) != s.host.Namespace:
		if want == nil {
			return nil
		}
		err = fmt.Errorf("%s is of the installation in namespace %s; give this one another --instance, or release name",
			s.name, meta.Labels[namespaceLabel])
	case missing:
		// Without the annotation, AKS would edit the namespace selectors, and we would edit them back.
		*meta = metav1.ObjectMeta{
			Name:            s.name,
			OwnerReferences: owners,
			Labels:          map[string]string{namespaceLabel: s.host.Namespace},
			Annotations:     map[string]string{"admissions.enforcer/disabled": "true"},
		}
		*hooks = want
		_, err = k.client.Create(ctx, have, metav1.CreateOptions{})
		err = s.host.ReportRefusal(referenceTo(k.name, meta), "create the configuration", err)
	case err == nil && want == nil:
		err = k.client.Delete(ctx, s.name, kube.Exactly(meta))
		err = s.host.ReportRefusal(referenceTo(k.name, meta), "delete the configuration", err)
	case err == nil:
		*hooks = want
		if owners != nil {
			meta.OwnerReferences = owners
		}
		_, err = k.client.Update(ctx, have, metav1.UpdateOptions{})
		err = s.host.ReportRefusal(referenceTo(k.name, meta), "update the configuration", err)
	}
	if err != nil {
		return fmt.Errorf("register the webhooks: %w", err)
	}
	s.host.Clock.Sleep(propagation)
	return nil
}

// sweep removes the configurations that this deployment registered under an earlier --instance. They send
// requests to this server with an old certificate authority and token, so every request would be refused.
func (k kind[C, List, W]) sweep(ctx context.Context, s *Server) error {
	found, err := k.client.List(ctx, metav1.ListOptions{LabelSelector: namespaceLabel + "=" + s.host.Namespace})
	if err != nil {
		return fmt.Errorf("list the webhook configurations: %w", err)
	}
	callsThisServer := func(hook W) bool {
		to := k.target(hook)
		sameService := to.Service != nil && to.Service.Name == s.options.Service
		sameURL := to.URL != nil && s.options.URL != "" && strings.HasPrefix(*to.URL, strings.TrimSuffix(s.options.URL, "/")+"/")
		return sameService || sameURL
	}
	for _, other := range k.items(found) {
		meta, hooks := k.parts(&other)
		if meta.Name == s.name || !slices.ContainsFunc(*hooks, callsThisServer) {
			continue
		}
		s.host.Log.Warn("removing the webhook configuration of an earlier --instance", "name", meta.Name)
		if err := k.client.Delete(ctx, meta.Name, kube.Exactly(meta)); kube.IgnoreNotFound(err) != nil {
			return s.host.ReportRefusal(referenceTo(k.name, meta), "delete the webhook configuration "+meta.Name, err)
		}
	}
	return nil
}
