package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall deletes the webhook configurations and certificates of the instances that are being removed.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	own := namespaceLabel + "=" + job.Host.Namespace
	isRemoved := func(name string) bool { return job.Removes(instanceOf(name)) }
	secrets := job.Host.Client.CoreV1().Secrets(job.Host.Namespace)
	deleteSecret := func(ctx context.Context, secret *corev1.Secret) error {
		if strings.HasPrefix(secret.Name, namePrefix) && secret.Data[tokenKey] != nil && isRemoved(secret.Name) {
			job.Take(decision.About("v1", "Secret", secret, ""), "delete it", func() error {
				return secrets.Delete(ctx, secret.Name, kube.Exactly(secret))
			})
		}
		return nil
	}
	return errors.Join(
		uninstall.DeleteIf(ctx, job, string(validating), validating.metadata().Labelled(own), isRemoved),
		uninstall.DeleteIf(ctx, job, string(mutating), mutating.metadata().Labelled(own), isRemoved),
		dryrun.Ask(kube.Unlogged(ctx), job.Walk, secretsIn(job.Host.Namespace), deleteSecret),
	)
}

// DropUnserved deletes the webhook configurations of a controller that has been turned off, because
// they would refuse every request. Only the leader may call it. s may be nil.
func DropUnserved(ctx context.Context, host *kube.Host, s *Server) error {
	api, err := newConfigurations(host)
	if err != nil {
		return err
	}
	var errs []error
	for _, k := range []kind{validating, mutating} {
		if s == nil || !slices.Contains(s.kinds(), k) {
			errs = append(errs, api.drop(ctx, k, namePrefix+host.Instance), api.drop(ctx, k, SelfTestName(host.Namespace, host.Instance)))
		}
	}
	return errors.Join(errs...)
}

func (api configurations) drop(ctx context.Context, k kind, name string) error {
	old, err := api.get(ctx, k, name)
	if old != nil && old.Labels[namespaceLabel] == api.host.Namespace {
		api.host.Log.Warn("removing the webhook configuration of a controller that is off", "name", name)
		err = api.remove(ctx, k, old)
	}
	// An engine that is forbidden to read configurations has never registered one.
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("remove an unserved webhook configuration: %w", err)
	}
	return nil
}
