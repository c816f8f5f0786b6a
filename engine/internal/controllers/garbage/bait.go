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

// nobody is the UID of the bait's owner.
const nobody = "trimtab-canary"

// bait is a ConfigMap whose owner never was, which the stock controller would delete.
type bait struct {
	host *kube.Host
	// set tells bait that was taken from none.
	set *corev1.ConfigMap
}

func (c *Controller) isBait(it *item) bool {
	return it.namespace == c.host.Namespace && len(it.owners) == 1 && it.owners[0].UID == nobody && strings.HasPrefix(it.name, nobody)
}

func (b *bait) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: meta.Name + "-owner", UID: nobody}}
	made, err := b.host.Control.CoreV1().ConfigMaps(meta.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
	if err == nil {
		b.set = made
	}
	return err
}

func (b *bait) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	found, err := b.host.Control.CoreV1().ConfigMaps(b.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case !apierrors.IsNotFound(err):
		return found, false, err
	case b.set != nil:
		return b.set, true, nil
	}
	return nil, false, nil
}

func (b *bait) Remove(ctx context.Context, name string) error {
	b.set = nil
	return kube.UnlessGone(b.host.Control.CoreV1().ConfigMaps(b.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}
