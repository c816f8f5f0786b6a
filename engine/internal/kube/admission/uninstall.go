package admission

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall deletes the installation's webhook configurations and certificates.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	own := namespaceLabel + "=" + job.Host.Namespace
	secrets := job.Host.Client.CoreV1().Secrets(job.Host.Namespace)
	return errors.Join(
		uninstall.Delete(ctx, job, validatingKind, validatingResource().Labelled(own)),
		uninstall.Delete(ctx, job, mutatingKind, mutatingResource().Labelled(own)),
		dryrun.Ask(kube.Unlogged(ctx), job.Walk, secretsIn(job.Host.Namespace), func(ctx context.Context, secret *corev1.Secret) error {
			if strings.HasPrefix(secret.Name, "trimtab-") && secret.Data[tokenKey] != nil {
				job.Take(decision.About("v1", "Secret", secret, ""), "delete it", func() error {
					return secrets.Delete(ctx, secret.Name, kube.Exactly(secret))
				})
			}
			return nil
		}),
	)
}

// DropUnserved deletes the webhook configuration of a controller that has been turned off, because
// it would refuse every request. Only the leader may call it. s may be nil.
func DropUnserved(ctx context.Context, host *kube.Host, s *Server) error {
	api := host.Control.AdmissionregistrationV1()
	var errs []error
	if s == nil || len(s.names(validatingConfig)) == 0 {
		errs = append(errs, drop(ctx, host, validatingKind, api.ValidatingWebhookConfigurations()))
	}
	if s == nil || len(s.names(mutatingConfig)) == 0 {
		errs = append(errs, drop(ctx, host, mutatingKind, api.MutatingWebhookConfigurations()))
	}
	return errors.Join(errs...)
}

func drop[C metav1.Object](ctx context.Context, host *kube.Host, kind string, client interface {
	Get(context.Context, string, metav1.GetOptions) (C, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
},
) error {
	old, err := client.Get(ctx, "trimtab-"+host.Instance, metav1.GetOptions{})
	if err == nil && old.GetLabels()[namespaceLabel] == host.Namespace {
		host.Log.Warn("removing the webhook configuration of a controller that is off", "name", old.GetName())
		err = client.Delete(ctx, old.GetName(), kube.Exactly(old))
		err = host.ReportRefusal(referenceTo(kind, old), "delete the configuration", err)
	}
	// An engine that is forbidden to read configurations has never registered one.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("remove an unserved webhook configuration: %w", err)
	}
	return nil
}
