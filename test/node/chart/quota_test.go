//go:build node

package chart

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// applyQuota limits a namespace's ConfigMaps with a PolicyQuota.
func (w world) applyQuota(namespace string, limit int) {
	w.t.Helper()
	w.apply(namespace, `
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata: {name: objects}
spec:
  hard: {count/configmaps: %d}`, limit)
}

// quotaUsed returns the quota's figure for ConfigMaps, which is 0 until it has been counted.
func (w world) quotaUsed(namespace string) (int64, error) {
	path := "/apis/trimtab.dev/v1/namespaces/" + namespace + "/policyquotas/objects"
	body, err := w.cluster.Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(w.ctx)
	if err != nil {
		return 0, err
	}
	var quota struct{ Status corev1.ResourceQuotaStatus }
	if err := json.Unmarshal(body, &quota); err != nil {
		return 0, err
	}
	used := quota.Status.Used["count/configmaps"]
	return used.Value(), nil
}

// createFullNamespace makes a namespace whose quota allows no more ConfigMaps, and returns once that is enforced.
func (w world) createFullNamespace(namespace string) {
	w.t.Helper()
	w.createNamespace(namespace, nil)
	w.applyQuota(namespace, 1)
	w.await("the quota in "+namespace+" is enforced", func() error { return w.checkQuotaRefuses(w.ctx, namespace) })
}

func (w world) checkQuotaRefuses(ctx context.Context, namespace string) error {
	err := w.createConfigMap(ctx, namespace)
	if err == nil {
		return fmt.Errorf("a create over the quota in %s succeeded", namespace)
	}
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "exceeded quota") {
		return fmt.Errorf("a create over the quota in %s failed for another reason: %w", namespace, err)
	}
	return nil
}
