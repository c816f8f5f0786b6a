// Package ephemeral makes a claim for each of a pod's ephemeral volumes, in the
// stock controller's place. The garbage collector deletes it with the pod.
package ephemeral

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const byClaim = "ephemeral/claim"

// Controller creates the claims of ephemeral volumes. Its queue is keyed by pod.
type Controller struct {
	host               *kube.Host
	pods               corelisters.PodLister
	claims             corelisters.PersistentVolumeClaimLister
	queue              *kube.Queue[cache.ObjectName]
	attempts, failures prometheus.Counter
}

// New asks for the informers.
func New(host *kube.Host, workers int) (*Controller, error) {
	if workers < 1 {
		return nil, errors.New("--concurrent-ephemeralvolume-syncs must be at least 1")
	}

	pods := host.Informers.Core().V1().Pods()
	claims := host.Informers.Core().V1().PersistentVolumeClaims()
	with := promauto.With(host.Metrics)
	c := &Controller{
		host:   host,
		pods:   pods.Lister(),
		claims: claims.Lister(),
		attempts: with.NewCounter(prometheus.CounterOpts{
			Name: "ephemeral_volume_controller_create_total",
			Help: "Tries at making an ephemeral volume's claim.",
		}),
		failures: with.NewCounter(prometheus.CounterOpts{
			Name: "ephemeral_volume_controller_create_failures_total",
			Help: "Those that failed.",
		}),
	}
	c.queue = kube.NewQueue(host, kube.QueueOptions{Name: "ephemeral_volume", Workers: workers}, c.reconcile)

	kube.Watch(pods.Informer(), func(was, is *corev1.Pod) {
		isNew := is != nil && (was == nil || was.UID != is.UID)
		if isNew && claimsOf(is) != nil {
			c.queue.Add(cache.MetaObjectToName(is))
		}
	})
	kube.Watch(claims.Informer(), func(was, is *corev1.PersistentVolumeClaim) {
		if was != nil && (is == nil || is.UID != was.UID) {
			for _, pod := range kube.Indexed[corev1.Pod](pods.Informer(), byClaim, cache.MetaObjectToName(was).String()) {
				c.queue.Add(cache.MetaObjectToName(pod))
			}
		}
	})
	return c, kube.Index(pods.Informer(), byClaim, claimsOf)
}

func claimsOf(pod *corev1.Pod) (keys []string) {
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil {
			keys = append(keys, pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &v))
		}
	}
	return keys
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	c.host.MarkRunning("ephemeral")
	c.queue.Run(ctx)
	return nil
}

func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (kube.Result, error) {
	pod, _ := c.pods.Pods(key.Namespace).Get(key.Name) // a lister's only error is NotFound
	if pod == nil || pod.DeletionTimestamp != nil {
		return kube.Result{}, nil
	}
	var errs []error
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral == nil {
			continue
		}
		if err := c.ensureClaim(ctx, pod, &v); err != nil {
			c.host.Events.Eventf(pod, corev1.EventTypeWarning, "FailedBinding", "ephemeral volume %s: %v", v.Name, err)
			errs = append(errs, err)
		}
	}
	return kube.Result{}, errors.Join(errs...)
}

// claimFor returns the claim for one of a pod's ephemeral volumes.
func claimFor(pod *corev1.Pod, v *corev1.Volume) *corev1.PersistentVolumeClaim {
	template := v.Ephemeral.VolumeClaimTemplate
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:            ephemeral.VolumeClaimName(pod, v),
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
		},
		Spec: template.Spec,
	}
}

// ensureClaim creates a volume's claim if it is missing. It returns an error if a claim of that name belongs to something else.
func (c *Controller) ensureClaim(ctx context.Context, pod *corev1.Pod, v *corev1.Volume) error {
	name := ephemeral.VolumeClaimName(pod, v)
	if claim, _ := c.claims.PersistentVolumeClaims(pod.Namespace).Get(name); claim != nil {
		return ephemeral.VolumeIsForPod(pod, claim)
	}

	c.attempts.Inc()
	client := c.host.Client.CoreV1().PersistentVolumeClaims(pod.Namespace)
	_, err := client.Create(ctx, claimFor(pod, v), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		var live *corev1.PersistentVolumeClaim
		live, err = client.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			return ephemeral.VolumeIsForPod(pod, live)
		}
	}
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		c.failures.Inc()
		return fmt.Errorf("create claim %s: %w", name, err)
	}
	return nil
}
