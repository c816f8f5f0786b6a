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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// namespaceLabel says which installation a configuration belongs to.
const namespaceLabel = "trimtab.dev/namespace"

// kind is one of the two kinds of webhook configuration.
type kind string

const (
	validating kind = "ValidatingWebhookConfiguration"
	mutating   kind = "MutatingWebhookConfiguration"
)

func (k kind) resource() schema.GroupVersionResource {
	return registrationv1.SchemeGroupVersion.WithResource(strings.ToLower(string(k)) + "s")
}

func (k kind) metadata() kube.Resource[*metav1.PartialObjectMetadata] {
	return kube.MetadataOf(k.resource(), kube.ClusterScoped)
}

// referenceTo names a configuration for its Events.
func (k kind) referenceTo(c metav1.Object) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: registrationv1.SchemeGroupVersion.String(),
		Kind:       string(k),
		Name:       c.GetName(),
		UID:        c.GetUID(),
	}
}

// These types stand for both kinds. A mutating webhook has the fields of a validating one, and reinvocationPolicy.
type (
	configuration = registrationv1.MutatingWebhookConfiguration
	webhook       = registrationv1.MutatingWebhook
)

// configurations reads and writes both kinds.
type configurations struct {
	host   *kube.Host
	client dynamic.Interface
}

func newConfigurations(host *kube.Host) (configurations, error) {
	client, err := dynamic.NewForConfig(host.REST)
	return configurations{host: host, client: client}, err
}

func (k kind) source() kube.Resource[*configuration] {
	return kube.Parse(kube.Custom(k.resource(), kube.ClusterScoped), func(obj *unstructured.Unstructured) (*configuration, error) {
		c := &configuration{}
		return c, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, c)
	})
}

// get returns nil if there is no such configuration.
func (api configurations) get(ctx context.Context, k kind, name string) (*configuration, error) {
	return kube.OrNil(kube.Fetch(ctx, api.host.ControlLive, k.source(), name))
}

// save updates a configuration that was read, and creates any other.
func (api configurations) save(ctx context.Context, k kind, c *configuration) error {
	c.SetGroupVersionKind(registrationv1.SchemeGroupVersion.WithKind(string(k)))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c)
	if err != nil {
		return err
	}
	obj := &unstructured.Unstructured{Object: fields}
	if c.UID == "" {
		_, err = api.client.Resource(k.resource()).Create(ctx, obj, metav1.CreateOptions{})
		return api.host.ReportRefusal(k.referenceTo(c), "create the configuration", err)
	}
	_, err = api.client.Resource(k.resource()).Update(ctx, obj, metav1.UpdateOptions{})
	return api.host.ReportRefusal(k.referenceTo(c), "update the configuration", err)
}

func (api configurations) remove(ctx context.Context, k kind, c *configuration) error {
	err := api.client.Resource(k.resource()).Delete(ctx, c.Name, kube.Exactly(c))
	return api.host.ReportRefusal(k.referenceTo(c), "delete the webhook configuration "+c.Name, kube.IgnoreNotFound(err))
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

// ensure gives a configuration the webhooks that plan returns, and returns when they are in force.
// plan gets those that it has now, and must not change them. With none, the configuration is deleted.
func (s *Server) ensure(ctx context.Context, k kind, name string, plan func(have []webhook) []webhook) error {
	stored, err := s.api.get(ctx, k, name)
	if err != nil {
		return err
	}
	if stored == nil {
		// Without the annotation, AKS would edit the namespace selectors, and we would edit them back.
		stored = &configuration{ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{namespaceLabel: s.host.Namespace},
			Annotations: map[string]string{"admissions.enforcer/disabled": "true"},
		}}
	}
	if home := cmp.Or(stored.Labels[namespaceLabel], s.host.Namespace); home != s.host.Namespace {
		if len(plan(nil)) == 0 {
			return nil
		}
		return fmt.Errorf("%s is of the installation in namespace %s; give this one another --instance, or release name", name, home)
	}

	written, err := s.apply(ctx, k, stored, plan(stored.Webhooks))
	if written && err == nil {
		s.host.Clock.Sleep(propagation)
	}
	return err
}

// apply makes the write, if any is needed, that gives a configuration the wanted webhooks and owners.
func (s *Server) apply(ctx context.Context, k kind, stored *configuration, want []webhook) (written bool, _ error) {
	if len(want) == 0 && stored.UID == "" {
		return false, nil
	}
	if len(want) == 0 {
		return true, s.api.remove(ctx, k, stored)
	}

	next := stored.DeepCopy()
	next.Webhooks = slices.Clone(want)
	if k == mutating {
		for i := range next.Webhooks {
			next.Webhooks[i].ReinvocationPolicy = new(registrationv1.NeverReinvocationPolicy)
		}
	}
	owners, err := s.owners(ctx)
	if err != nil {
		return false, err
	}
	if owners != nil {
		next.OwnerReferences = owners
	}
	if equality.Semantic.DeepEqual(next, stored) {
		return false, nil
	}
	return true, s.api.save(ctx, k, next)
}

// sweep removes the configurations that this deployment registered under an earlier --instance. They send
// requests to this server with an old certificate authority and token, so every request would be refused.
func (s *Server) sweep(ctx context.Context, k kind) error {
	found, err := kube.FetchAll(ctx, s.host.ControlLive, k.source().Labelled(namespaceLabel+"="+s.host.Namespace))
	if err != nil {
		return err
	}
	callsThisServer := func(hook webhook) bool {
		to := hook.ClientConfig
		sameService := to.Service != nil && to.Service.Name == s.options.Service
		sameURL := to.URL != nil && s.options.URL != "" && strings.HasPrefix(*to.URL, strings.TrimSuffix(s.options.URL, "/")+"/")
		return sameService || sameURL
	}
	for _, other := range found {
		if instanceOf(other.Name) == s.host.Instance || !slices.ContainsFunc(other.Webhooks, callsThisServer) {
			continue
		}
		s.host.Log.Warn("removing the webhook configuration of an earlier --instance", "name", other.Name)
		if err := s.api.remove(ctx, k, other); err != nil {
			return err
		}
	}
	return nil
}

// instanceOf takes the name of a configuration, which may be a self-test's.
func instanceOf(name string) string {
	instance, _, _ := strings.Cut(strings.TrimPrefix(name, namePrefix), selfTestInfix)
	return instance
}
