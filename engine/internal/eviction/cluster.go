package eviction

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/view"
)

const byNode = "eviction/node"

// cluster is all that the warden reads and writes. Reads give nil for what is
// gone. Each write has the version that was read as a precondition.
type cluster interface {
	// These four read the caches. The caller may change the slice from nodes.
	nodes() []*corev1.Node
	node(name string) *corev1.Node
	podsOn(node string) []*corev1.Pod
	namespace(ctx context.Context, name string) (*corev1.Namespace, error)

	liveNodes(ctx context.Context) ([]*corev1.Node, error)
	liveNode(ctx context.Context, name string) (*corev1.Node, error)
	livePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error)
	// liveRenewal is zero for a node with no Lease.
	liveRenewal(ctx context.Context, node string) (time.Time, error)

	editNode(ctx context.Context, node *corev1.Node, e nodeEdit) (*corev1.Node, error)
	setConditions(ctx context.Context, node *corev1.Node, changed []corev1.NodeCondition) (*corev1.Node, error)
	setTolerations(ctx context.Context, pod *corev1.Pod, plan tolerationPlan) error
	markNotReady(ctx context.Context, pod *corev1.Pod, now time.Time) error
	remove(ctx context.Context, pod *corev1.Pod, method string, now time.Time) error
}

// nodeEdit has all of a node's taints, and the labels that change.
type nodeEdit struct {
	taints []corev1.Taint
	labels map[string]*string
	record string
}

type apiCluster struct {
	client     kubernetes.Interface
	nodeCache  corelisters.NodeLister
	namespaces corelisters.NamespaceLister
	podCache   cache.SharedIndexInformer
}

func (c *apiCluster) nodes() []*corev1.Node {
	all, _ := c.nodeCache.List(labels.Everything()) // a lister's List does not fail
	return all
}

func (c *apiCluster) node(name string) *corev1.Node {
	node, _ := c.nodeCache.Get(name) // a lister's only error is NotFound
	return node
}

func (c *apiCluster) podsOn(node string) []*corev1.Pod {
	return loop.Indexed[corev1.Pod](c.podCache, byNode, node)
}

func (c *apiCluster) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return loop.CachedOrLive(ctx, c.namespaces.Get, c.client.CoreV1().Namespaces().Get, name)
}

func (c *apiCluster) liveNodes(ctx context.Context) (all []*corev1.Node, err error) {
	list, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	return all, nil
}

func orNil[T any](obj *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return obj, nil
}

func (c *apiCluster) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	return orNil(c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}))
}

func (c *apiCluster) livePod(ctx context.Context, cached *corev1.Pod) (*corev1.Pod, error) {
	pod, err := orNil(c.client.CoreV1().Pods(cached.Namespace).Get(ctx, cached.Name, metav1.GetOptions{}))
	if pod == nil || pod.UID != cached.UID {
		return nil, err
	}
	return pod, nil
}

func (c *apiCluster) liveRenewal(ctx context.Context, node string) (time.Time, error) {
	lease, err := orNil(c.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{}))
	if lease == nil || lease.Spec.RenewTime == nil {
		return time.Time{}, err
	}
	return lease.Spec.RenewTime.Time, nil
}

// patch sets one field of an object's spec or status. Conditions merge by type;
// taints and tolerations are replaced whole.
func patch[T, Item any](ctx context.Context, client loop.Patcher[T], seen metav1.Object, meta loop.MetaPatch, part, field string, items []Item) (none T, err error) {
	meta.ResourceVersion = seen.GetResourceVersion()
	data, err := json.Marshal(map[string]any{"metadata": meta, part: map[string][]Item{field: items}})
	if err != nil {
		return none, err
	}
	if part == "status" {
		return client.Patch(ctx, seen.GetName(), types.StrategicMergePatchType, data, metav1.PatchOptions{}, part)
	}
	return client.Patch(ctx, seen.GetName(), types.StrategicMergePatchType, data, metav1.PatchOptions{})
}

func (c *apiCluster) editNode(ctx context.Context, node *corev1.Node, e nodeEdit) (*corev1.Node, error) {
	meta := loop.MetaPatch{Labels: e.labels, Annotations: map[string]*string{view.Tainted: view.Optional(e.record)}}
	return patch(ctx, c.client.CoreV1().Nodes(), node, meta, "spec", "taints", e.taints)
}

func (c *apiCluster) setConditions(ctx context.Context, node *corev1.Node, changed []corev1.NodeCondition) (*corev1.Node, error) {
	return patch(ctx, c.client.CoreV1().Nodes(), node, loop.MetaPatch{}, "status", "conditions", changed)
}

func (c *apiCluster) setTolerations(ctx context.Context, pod *corev1.Pod, plan tolerationPlan) error {
	meta := loop.MetaPatch{Annotations: map[string]*string{view.Tolerations: view.Optional(plan.annotation)}}
	_, err := orNil(patch(ctx, c.client.CoreV1().Pods(pod.Namespace), pod, meta, "spec", "tolerations", plan.tolerations))
	return err
}

func (c *apiCluster) setPodCondition(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) (*corev1.Pod, error) {
	return patch(ctx, c.client.CoreV1().Pods(pod.Namespace), pod, loop.MetaPatch{}, "status", "conditions", []corev1.PodCondition{condition})
}

func (c *apiCluster) markNotReady(ctx context.Context, pod *corev1.Pod, now time.Time) error {
	_, err := c.setPodCondition(ctx, pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)})
	return err
}

func (c *apiCluster) remove(ctx context.Context, pod *corev1.Pod, method string, now time.Time) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if method == byEvict {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
		// No retries: the client would wait out a budget's Retry-After, and then act on old reads.
		return c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(ctx).Error()
	}
	// Jobs' failure policies tell a disruption from a crash by this condition.
	if _, err := c.setPodCondition(ctx, pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
		Reason: "DeletionByTaintManager", Message: "Taint manager: deleting due to NoExecute taint",
	}); err != nil {
		return err
	}
	return c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
}
