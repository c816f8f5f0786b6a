package admission

import (
	"context"
	"errors"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Configuration is a webhook configuration that an engine has registered.
type Configuration struct {
	Kind, Name string
	// Namespace and Instance say which engine it calls.
	Namespace, Instance string
	// Refuses means that the requests which it covers are refused while that engine does not answer.
	Refuses bool
}

// Registered lists the configurations of every installation. If one kind cannot be listed, it returns the other, and the error.
func Registered(ctx context.Context, client kubernetes.Interface) (all []Configuration, _ error) {
	api := client.AdmissionregistrationV1()
	ours := metav1.ListOptions{LabelSelector: namespaceLabel}

	validating, validatingErr := api.ValidatingWebhookConfigurations().List(ctx, ours)
	if validatingErr == nil {
		for _, item := range validating.Items {
			c := newConfiguration(validatingKind, item.ObjectMeta)
			for _, hook := range item.Webhooks {
				c.Refuses = c.Refuses || refuses(hook.FailurePolicy)
			}
			all = append(all, c)
		}
	}

	mutating, mutatingErr := api.MutatingWebhookConfigurations().List(ctx, ours)
	if mutatingErr == nil {
		for _, item := range mutating.Items {
			c := newConfiguration(mutatingKind, item.ObjectMeta)
			for _, hook := range item.Webhooks {
				c.Refuses = c.Refuses || refuses(hook.FailurePolicy)
			}
			all = append(all, c)
		}
	}
	return all, errors.Join(validatingErr, mutatingErr)
}

func newConfiguration(kind string, meta metav1.ObjectMeta) Configuration {
	return Configuration{
		Kind:      kind,
		Name:      meta.Name,
		Namespace: meta.Labels[namespaceLabel],
		Instance:  strings.TrimPrefix(meta.Name, "trimtab-"),
	}
}

func refuses(policy *registrationv1.FailurePolicyType) bool {
	return policy == nil || *policy == registrationv1.Fail
}
