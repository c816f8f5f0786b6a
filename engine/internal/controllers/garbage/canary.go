package garbage

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// probeOwnerUID is the UID of the probe's owner.
const probeOwnerUID = "trimtab-canary"

// probe is a ConfigMap whose owner never was, which the stock controller would delete.
type probe struct {
	host *kube.Host
	// set tells probe that was taken from none.
	set *corev1.ConfigMap
}

func (c *Controller) isProbe(it *item) bool {
	return it.namespace == c.host.Namespace && len(it.owners) == 1 && it.owners[0].UID == probeOwnerUID && strings.HasPrefix(it.name, probeOwnerUID)
}

func (b *probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: meta.Name + "-owner", UID: probeOwnerUID}}
	made, err := b.host.Control.CoreV1().ConfigMaps(meta.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
	if err == nil {
		b.set = made
	}
	return err
}

func (b *probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	found, err := b.host.Control.CoreV1().ConfigMaps(b.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case !apierrors.IsNotFound(err):
		return found, false, err
	case b.set != nil:
		return b.set, true, nil
	}
	return nil, false, nil
}

func (b *probe) Remove(ctx context.Context, name string) error {
	b.set = nil
	return kube.IgnoreNotFound(b.host.Control.CoreV1().ConfigMaps(b.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}
