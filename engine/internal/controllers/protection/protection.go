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
	claimFinalizer, volumeFinalizer = "kubernetes.io/pvc-protection", "kubernetes.io/pv-protection"
	// byDue files, by namespace, the claims whose finalizer may have to come or go.
	byDue   = "protection/due"
	byClaim = "protection/claim"
	workers = 5
	// recheck is for a pod that comes and goes without the cache ever showing it.
	recheck = 10 * time.Second
)

// Controller has a queue for claims and one for volumes.
type Controller struct {
	host         *kube.Host
	pods, claims cache.SharedIndexInformer
	volumes      corelisters.PersistentVolumeLister
	// claimQueue is keyed by namespace, so that many claims share one live list of its pods.
	claimQueue, volumeQueue *kube.Queue[string]
}

// isDue is true for one that is live and unprotected, or deleted and protected.
func isDue(obj metav1.Object, finalizer string) bool {
	return slices.Contains(obj.GetFinalizers(), finalizer) == (obj.GetDeletionTimestamp() != nil)
}

// New asks for the informers.
func New(host *kube.Host) (*Controller, error) {
	core := host.Informers.Core().V1()
	c := &Controller{host: host, pods: core.Pods().Informer(), claims: core.PersistentVolumeClaims().Informer(), volumes: core.PersistentVolumes().Lister()}
	c.claimQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvcprotection", Workers: workers}, c.reconcileClaims)
	c.volumeQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvprotection", Workers: workers}, c.reconcileVolume)
	kube.Watch(c.claims, func(_, is *corev1.PersistentVolumeClaim) {
		if is != nil && isDue(is, claimFinalizer) {
			c.claimQueue.Add(is.Namespace)
		}
	})
	kube.Watch(c.pods, func(was, is *corev1.Pod) {
		if pod := cmp.Or(was, is); claimsOf(pod) != nil && (is == nil || is.UID != pod.UID || isShutDown(is)) {
			c.claimQueue.Add(pod.Namespace)
		}
	})
	kube.Watch(core.PersistentVolumes().Informer(), func(_, is *corev1.PersistentVolume) {
		if is != nil && isDue(is, volumeFinalizer) {
			c.volumeQueue.Add(is.Name)
		}
	})
	return c, errors.Join(kube.Index(c.pods, byClaim, claimsOf), kube.Index(c.claims, byDue, func(claim *corev1.PersistentVolumeClaim) []string {
		if !isDue(claim, claimFinalizer) {
			return nil
		}
		return []string{claim.Namespace}
	}))
}

// Lead is for the leader, and works until ctx ends.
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

// isShutDown means that its kubelet is done, and only finalizers keep the pod.
func isShutDown(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// uses lets go of an ephemeral claim early: deleted in the foreground, its pod waits for it.
func uses(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim != nil {
			return v.PersistentVolumeClaim.ClaimName == claim.Name
		}
		return v.Ephemeral != nil && !isShutDown(pod) && ephemeral.VolumeClaimName(pod, &v) == claim.Name && ephemeral.VolumeIsForPod(pod, claim) == nil
	})
}

func (c *Controller) reconcileClaims(ctx context.Context, namespace string) (kube.Result, error) {
	client := c.host.Client.CoreV1()
	var errs []error
	var unused []*corev1.PersistentVolumeClaim
	for _, claim := range kube.Indexed[corev1.PersistentVolumeClaim](c.claims, byDue, namespace) {
		users := kube.Indexed[corev1.Pod](c.pods, byClaim, cache.MetaObjectToName(claim).String())
		if claim.DeletionTimestamp == nil {
			errs = append(errs, c.flipClaim(ctx, claim))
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
		if unused = slices.DeleteFunc(unused, func(claim *corev1.PersistentVolumeClaim) bool { return uses(pod, claim) }); len(unused) < before {
			result.After = recheck
		}
		return nil
	}); err != nil {
		return result, err
	}
	for _, claim := range unused {
		errs = append(errs, c.flipClaim(ctx, claim))
	}
	return result, errors.Join(errs...)
}

func (c *Controller) reconcileVolume(ctx context.Context, name string) (kube.Result, error) {
	pv, _ := c.volumes.Get(name) // a lister's only error is NotFound
	if pv == nil || !isDue(pv, volumeFinalizer) || (pv.DeletionTimestamp != nil && pv.Status.Phase == corev1.VolumeBound) {
		return kube.Result{}, nil
	}
	err := flip(ctx, c.host.Client.CoreV1().PersistentVolumes(), pv, volumeFinalizer)
	return kube.Result{}, c.host.ReportRefusal(pv, "update the finalizer "+volumeFinalizer, err)
}

func (c *Controller) flipClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	err := flip(ctx, c.host.Client.CoreV1().PersistentVolumeClaims(claim.Namespace), claim, claimFinalizer)
	return c.host.ReportRefusal(claim, "update the finalizer "+claimFinalizer, err)
}

// flip has the version as a precondition, so the server confirms what the cache said.
func flip[T any](ctx context.Context, client kube.Patcher[T], obj metav1.Object, finalizer string) error {
	patch := kube.MetaPatch{ResourceVersion: obj.GetResourceVersion(), AddFinalizers: []string{finalizer}}
	if obj.GetDeletionTimestamp() != nil {
		patch.AddFinalizers, patch.RemoveFinalizers = nil, patch.AddFinalizers
	}
	return kube.IgnoreNotFound(kube.Patch(ctx, client, obj.GetName(), patch))
}
