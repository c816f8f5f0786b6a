package admission

import (
	"context"
	"errors"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Configuration is a webhook configuration that an engine has registered.
type Configuration struct {
	Kind, Name string
	// Namespace and Instance say which engine it calls.
	Namespace, Instance string
	// SelfTest means that it covers nothing but the engine's self-test.
	SelfTest bool
	// Refuses means that the requests which it covers are refused while that engine does not answer.
	Refuses bool
}

// Effect says what the configuration does while its engine does not answer.
func (c Configuration) Effect() string {
	if c.Refuses {
		return c.Kind + " " + c.Name + " refuses the requests that it covers"
	}
	return c.Kind + " " + c.Name + " admits the requests that it covers unchecked"
}

// Registered lists the configurations of every installation. If one kind cannot be listed, it returns the other, and the error.
func Registered(ctx context.Context, live kube.Live) (all []Configuration, _ error) {
	var errs []error
	for _, k := range []kind{validating, mutating} {
		errs = append(errs, kube.Each(ctx, live, k.source().Labelled(namespaceLabel), func(c *configuration) error {
			home, instance := c.Labels[namespaceLabel], instanceOf(c.Name)
			all = append(all, Configuration{
				Kind:      string(k),
				Name:      c.Name,
				Namespace: home,
				Instance:  instance,
				SelfTest:  c.Name == SelfTestName(home, instance),
				Refuses:   slices.ContainsFunc(c.Webhooks, refuses),
			})
			return nil
		}))
	}
	return all, errors.Join(errs...)
}

func refuses(hook webhook) bool {
	return hook.FailurePolicy == nil || *hook.FailurePolicy == registrationv1.Fail
}
