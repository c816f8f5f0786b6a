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
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/controller"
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
	host    *kube.Host
	pods    *kube.Cache[*kube.Pod]
	claims  *kube.Cache[*corev1.PersistentVolumeClaim]
	volumes *kube.Cache[*corev1.PersistentVolume]
	// claimQueue is keyed by namespace, so that many claims share one live list of its pods.
	claimQueue, volumeQueue *kube.Queue[string]
}

// isDue reports whether an object lacks the finalizer and is not being deleted, or has it and is being deleted.
func isDue(obj metav1.Object, finalizer string) bool {
	return slices.Contains(obj.GetFinalizers(), finalizer) == (obj.GetDeletionTimestamp() != nil)
}

// New registers the controller's caches.
func New(host *kube.Host) (*Controller, error) {
	c := &Controller{
		host:    host,
		pods:    kube.Shared(host.Caches, kube.Pods()),
		claims:  kube.Shared(host.Caches, kube.Claims()),
		volumes: kube.Shared(host.Caches, kube.Volumes()),
	}
	c.claimQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvcprotection", Workers: workers}, c.reconcileClaims)
	c.volumeQueue = kube.NewQueue(host, kube.QueueOptions{Name: "pvprotection", Workers: workers}, c.reconcileVolume)
	namespaceIfDue := func(claim *corev1.PersistentVolumeClaim) []string {
		if !isDue(claim, claimFinalizer) {
			return nil
		}
		return []string{claim.Namespace}
	}
	return c, errors.Join(c.pods.AddIndex(byClaim, claimsOf), c.claims.AddIndex(byDue, namespaceIfDue))
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	return controller.Drive(ctx, c.host, controller.Work{
		Name:  "protection",
		Watch: c.watch,
		Loops: []func(context.Context){c.claimQueue.Run, c.volumeQueue.Run},
	})
}

func (c *Controller) watch() []cache.DoneChecker {
	return []cache.DoneChecker{c.claims.Watch(c.claimChanged), c.pods.Watch(c.podChanged), c.volumes.Watch(c.volumeChanged)}
}

func (c *Controller) claimChanged(_, is *corev1.PersistentVolumeClaim) {
	if is != nil && isDue(is, claimFinalizer) {
		c.claimQueue.Add(is.Namespace)
	}
}

func (c *Controller) podChanged(was, is *kube.Pod) {
	pod := cmp.Or(was, is)
	ended := is == nil || is.UID != pod.UID || isShutDown(is)
	if ended && len(pod.Claims) > 0 {
		c.claimQueue.Add(pod.Namespace)
	}
}

func (c *Controller) volumeChanged(_, is *corev1.PersistentVolume) {
	if is != nil && isDue(is, volumeFinalizer) {
		c.volumeQueue.Add(is.Name)
	}
}

func claimsOf(pod *kube.Pod) (keys []string) {
	for _, v := range pod.Claims {
		keys = append(keys, pod.Namespace+"/"+v.Claim)
	}
	return keys
}

// isShutDown reports whether the kubelet has finished with a deleted pod, so that only finalizers keep it.
func isShutDown(pod *kube.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// uses reports whether a pod uses a claim. A pod that has shut down no longer uses its ephemeral claims.
// Otherwise a pod that is deleted in the foreground and its claim would wait for each other.
func uses(pod *kube.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.NodeName != "" && slices.ContainsFunc(pod.Claims, func(v kube.PodClaim) bool {
		if v.Claim != claim.Name {
			return false
		}
		isEphemeral := v.Template != nil
		return !isEphemeral || (!isShutDown(pod) && pod.CheckOwns(claim) == nil)
	})
}

// reconcileClaims updates the finalizers of a namespace's claims:
//  1. Add the finalizer where it is missing, and find the deleted claims that no cached pod uses.
//  2. Confirm with a live list of the pods that they are unused.
//  3. Remove their finalizers.
func (c *Controller) reconcileClaims(ctx context.Context, namespace string) (kube.Result, error) {
	var errs []error
	var unused []*corev1.PersistentVolumeClaim
	for _, claim := range c.claims.Indexed(byDue, namespace) {
		kube.Yield(ctx)
		users := c.pods.Indexed(byClaim, cache.MetaObjectToName(claim).String())
		if claim.DeletionTimestamp == nil {
			errs = append(errs, c.syncClaimFinalizer(ctx, claim))
		} else if !slices.ContainsFunc(users, func(pod *kube.Pod) bool { return uses(pod, claim) }) {
			unused = append(unused, claim)
		}
	}
	if unused == nil {
		return kube.Result{}, errors.Join(errs...)
	}

	// The cache may lack a pod that has just been bound.
	var result kube.Result
	if err := kube.Each(ctx, c.host.Live, kube.Pods().In(namespace), func(pod *kube.Pod) error {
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
		kube.Yield(ctx)
		errs = append(errs, c.syncClaimFinalizer(ctx, claim))
	}
	return result, errors.Join(errs...)
}

func (c *Controller) reconcileVolume(ctx context.Context, name string) (kube.Result, error) {
	pv := c.volumes.Get(name)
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
