// Package protection keeps claims and volumes from being deleted while they are in
// use, in the stock controllers' place. Admission adds the finalizers to new ones.
package protection

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	claimFinalizer  = "kubernetes.io/pvc-protection"
	volumeFinalizer = "kubernetes.io/pv-protection"
	// byDue indexes, by namespace, the claims whose finalizer may need to be added or removed.
	byDue   = "protection/due"
	byClaim = "protection/claim"
	workers = 5
	// recheckPeriod is how soon to check a claim again when only a live list shows a pod that uses it.
	// That pod may be deleted before the cache ever shows it, and then no event arrives.
	recheckPeriod = 10 * time.Second
)

// Controller has a queue for claims and one for volumes.
type Controller struct {
	host         *kube.Host
	pods, claims cache.SharedIndexInformer
	volumes      corelisters.PersistentVolumeLister
	// claimQueue is keyed by namespace, so that many claims share one live list of its pods.
	claimQueue, volumeQueue *kube.Queue[string]
}

// isDue reports whether an object lacks the finalizer and is not being deleted, or has it and is being deleted.
func isDue(obj metav1.Object, finalizer string) bool {
	return slices.Contains(obj.GetFinalizers(), finalizer) == (obj.GetDeletionTimestamp() != nil)
}

// New asks for the informers.
func New(host *kube.Host) (*Controller, error) {
	core := host.Informers.Core().V1()
	c := &Controller{
		host:    host,
		pods:    core.Pods().Informer(),
		claims:  core.PersistentVolumeClaims().Informer(),
		volumes: core.PersistentVolumes().Lister(),
	}
	c.claimQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvcprotection", Workers: workers}, c.reconcileClaims)
	c.volumeQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvprotection", Workers: workers}, c.reconcileVolume)

	kube.Watch(c.claims, func(_, is *corev1.PersistentVolumeClaim) {
		if is != nil && isDue(is, claimFinalizer) {
			c.claimQueue.Add(is.Namespace)
		}
	})
	kube.Watch(c.pods, func(was, is *corev1.Pod) {
		pod := cmp.Or(was, is)
		ended := is == nil || is.UID != pod.UID || isShutDown(is)
		if ended && claimsOf(pod) != nil {
			c.claimQueue.Add(pod.Namespace)
		}
	})
	kube.Watch(core.PersistentVolumes().Informer(), func(_, is *corev1.PersistentVolume) {
		if is != nil && isDue(is, volumeFinalizer) {
			c.volumeQueue.Add(is.Name)
		}
	})

	namespaceIfDue := func(claim *corev1.PersistentVolumeClaim) []string {
		if !isDue(claim, claimFinalizer) {
			return nil
		}
		return []string{claim.Namespace}
	}
	return c, errors.Join(kube.Index(c.pods, byClaim, claimsOf), kube.Index(c.claims, byDue, namespaceIfDue))
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	c.host.MarkRunning("protection")
	kube.Together(ctx, c.claimQueue.Run, c.volumeQueue.Run)
	return nil
}

func claimsOf(pod *corev1.Pod) (keys []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			keys = append(keys, pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			keys = append(keys, pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &v))
		}
	}
	return keys
}

// isShutDown reports whether the kubelet has finished with a deleted pod, so that only finalizers keep it.
func isShutDown(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// uses reports whether a pod uses a claim. A pod that has shut down no longer uses its ephemeral claims.
// Otherwise a pod that is deleted in the foreground and its claim would wait for each other.
func uses(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim != nil {
			return v.PersistentVolumeClaim.ClaimName == claim.Name
		}
		if v.Ephemeral == nil || isShutDown(pod) {
			return false
		}
		return ephemeral.VolumeClaimName(pod, &v) == claim.Name && ephemeral.VolumeIsForPod(pod, claim) == nil
	})
}

// reconcileClaims updates the finalizers of a namespace's claims:
//  1. Add the finalizer where it is missing, and find the deleted claims that no cached pod uses.
//  2. Confirm with a live list of the pods that they are unused.
//  3. Remove their finalizers.
func (c *Controller) reconcileClaims(ctx context.Context, namespace string) (kube.Result, error) {
	client := c.host.Client.CoreV1()
	var errs []error
	var unused []*corev1.PersistentVolumeClaim
	for _, claim := range kube.Indexed[corev1.PersistentVolumeClaim](c.claims, byDue, namespace) {
		users := kube.Indexed[corev1.Pod](c.pods, byClaim, cache.MetaObjectToName(claim).String())
		if claim.DeletionTimestamp == nil {
			errs = append(errs, c.syncClaimFinalizer(ctx, claim))
		} else if !slices.ContainsFunc(users, func(pod *corev1.Pod) bool { return uses(pod, claim) }) {
			unused = append(unused, claim)
		}
	}
	if unused == nil {
		return kube.Result{}, errors.Join(errs...)
	}

	// The cache may lack a pod that has just been bound.
	var result kube.Result
	if err := kube.Each(ctx, client.Pods(namespace).List, func(pod *corev1.Pod) error {
		before := len(unused)
		unused = slices.DeleteFunc(unused, func(claim *corev1.PersistentVolumeClaim) bool { return uses(pod, claim) })
		if len(unused) < before {
			result.After = recheckPeriod
		}
		return nil
	}); err != nil {
		return result, err
	}

	for _, claim := range unused {
		errs = append(errs, c.syncClaimFinalizer(ctx, claim))
	}
	return result, errors.Join(errs...)
}

func (c *Controller) reconcileVolume(ctx context.Context, name string) (kube.Result, error) {
	pv, _ := c.volumes.Get(name) // a lister's only error is NotFound
	if pv == nil || !isDue(pv, volumeFinalizer) {
		return kube.Result{}, nil
	}
	if pv.DeletionTimestamp != nil && pv.Status.Phase == corev1.VolumeBound {
		return kube.Result{}, nil // The volume is still in use.
	}
	err := syncFinalizer(ctx, c.host.Client.CoreV1().PersistentVolumes(), pv, volumeFinalizer)
	return kube.Result{}, c.host.ReportRefusal(pv, "update the finalizer "+volumeFinalizer, err)
}

func (c *Controller) syncClaimFinalizer(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	err := syncFinalizer(ctx, c.host.Client.CoreV1().PersistentVolumeClaims(claim.Namespace), claim, claimFinalizer)
	return c.host.ReportRefusal(claim, "update the finalizer "+claimFinalizer, err)
}

// syncFinalizer removes the finalizer from an object that is being deleted, and adds it to any other.
// The resourceVersion is a precondition, so the write fails if the cache was behind.
func syncFinalizer[T any](ctx context.Context, client kube.Patcher[T], obj metav1.Object, finalizer string) error {
	patch := kube.MetaPatch{ResourceVersion: obj.GetResourceVersion()}
	if obj.GetDeletionTimestamp() != nil {
		patch.RemoveFinalizers = []string{finalizer}
	} else {
		patch.AddFinalizers = []string{finalizer}
	}
	return kube.IgnoreNotFound(kube.Patch(ctx, client, obj.GetName(), patch))
}
