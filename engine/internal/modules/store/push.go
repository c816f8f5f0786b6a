package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

// Push writes the module, replacing all the files that its ConfigMap had. It
// returns the resourceVersion to Await from.
func (b Bundle) Push(ctx context.Context, client kubernetes.Interface) (string, error) {
	all, err := b.pack(pushedSize)
	if err != nil {
		return "", err
	}
	configMaps := client.CoreV1().ConfigMaps(b.Namespace)
	if err := storeParts(ctx, configMaps, all[:len(all)-1]); err != nil {
		return "", err
	}
	var written *corev1.ConfigMap
	// The engine writes the status to the same object, so conflicts are routine.
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		written, err = b.replace(ctx, configMaps, all[len(all)-1])
		return err
	})
	if err != nil {
		return "", err
	}
	return written.ResourceVersion, nil
}

func (b Bundle) replace(ctx context.Context, client typedcorev1.ConfigMapInterface, want *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	cm, err := client.Get(ctx, want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return client.Create(ctx, want, metav1.CreateOptions{})
	} else if err != nil {
		return nil, err
	}
	if !holdsModule(cm) {
		return nil, fmt.Errorf("ConfigMap %s is there and is not a module, so it is left alone; give another --name, or delete it", cm.Name)
	}
	if b.BasedOn != nil {
		if err := checkUnchanged(cm, b.BasedOn); err != nil {
			return nil, err
		}
	}
	cm.Data, cm.BinaryData = want.Data, want.BinaryData
	// Remove the old status, so that the next status to appear describes this text.
	delete(cm.Annotations, statusAnnotation)
	delete(cm.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(cm.Labels, stateLabel)
	metav1.SetMetaDataLabel(&cm.ObjectMeta, status.PointLabel, want.Labels[status.PointLabel])
	return client.Update(ctx, cm, metav1.UpdateOptions{})
}

func holdsModule(cm *corev1.ConfigMap) bool {
	_, labelled := cm.Labels[status.PointLabel]
	if labelled || statusOf(cm).State != "" {
		return true
	}
	return holdsCode(cm.Data) || holdsCode(cm.BinaryData)
}

// Await returns the first status other than Pending of what Push wrote. If ctx ends first,
// it returns the last status seen, and an error.
func (b Bundle) Await(ctx context.Context, client kubernetes.Interface, resourceVersion string) (last status.Status, err error) {
	watcher := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.FieldSelector = "metadata.name=" + b.Name
		return client.CoreV1().ConfigMaps(b.Namespace).Watch(ctx, options)
	}}
	_, err = watchtools.Until(ctx, resourceVersion, watcher, func(event watch.Event) (bool, error) {
		cm, ok := event.Object.(*corev1.ConfigMap)
		switch {
		case !ok:
			return false, apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			return false, errors.New("the ConfigMap was deleted meanwhile")
		}
		last = statusOf(cm)
		if last.State == "" || last.State == status.Pending {
			return false, nil
		}
		if last.Observed != b.Source.Revision && (last.State == status.Active || last.State == status.Shadow) {
			return false, errors.New("somebody else changed the ConfigMap meanwhile")
		}
		return true, nil
	})
	return last, err
}

func holdsCode[T string | []byte](files map[string]T) bool {
	for name := range files {
		if lower := strings.ToLower(name); strings.Contains(lower, ".rego") || strings.Contains(lower, ".wasm") {
			return true
		}
	}
	return false
}
