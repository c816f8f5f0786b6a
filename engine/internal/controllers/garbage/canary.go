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

// probe is the canary's test object: a ConfigMap whose owner never existed. If it gets deleted, the stock controller is running.
type probe struct {
	host *kube.Host
	// created is the ConfigMap that Set created, or nil. It lets Look tell a deleted probe from one that was never created.
	created *corev1.ConfigMap
}

func isProbe(it *item, engineNamespace string) bool {
	hasProbeOwner := len(it.owners) == 1 && it.owners[0].UID == probeOwnerUID
	return it.namespace == engineNamespace && hasProbeOwner && strings.HasPrefix(it.name, probeOwnerUID)
}

func (p *probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: meta.Name + "-owner", UID: probeOwnerUID}}
	made, err := p.host.Control.CoreV1().ConfigMaps(meta.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
	if err == nil {
		p.created = made
	}
	return err
}

func (p *probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	found, err := p.host.Control.CoreV1().ConfigMaps(p.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case !apierrors.IsNotFound(err):
		return found, false, err
	case p.created != nil:
		return p.created, true, nil
	}
	return nil, false, nil
}

func (p *probe) Remove(ctx context.Context, name string) error {
	p.created = nil
	return kube.IgnoreNotFound(p.host.Control.CoreV1().ConfigMaps(p.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}
