package eviction

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const byNode = "eviction/node"

// cluster is everything that the reconciler reads and writes. A read returns nil for an object
// that is gone. Each write has the resourceVersion that was read as a precondition.
type cluster interface {
	// These four read the caches. The caller may change the slice from nodes.
	nodes() []*corev1.Node
	node(name string) *corev1.Node
	podsOn(node string) []*corev1.Pod
	namespace(ctx context.Context, name string) (*corev1.Namespace, error)

	liveNodes(ctx context.Context) ([]*corev1.Node, error)
	liveNode(ctx context.Context, name string) (*corev1.Node, error)
	livePod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error)
	// liveRenewal returns the renewTime of the node's Lease, or zero if it has none.
	liveRenewal(ctx context.Context, node string) (time.Time, error)

	editNode(ctx context.Context, node *corev1.Node, e nodeEdit) (*corev1.Node, error)
	setConditions(ctx context.Context, node *corev1.Node, changed []corev1.NodeCondition) (*corev1.Node, error)
	setTolerations(ctx context.Context, pod *corev1.Pod, plan tolerationPlan) error
	markNotReady(ctx context.Context, pod *corev1.Pod, now time.Time) error
	remove(ctx context.Context, pod *corev1.Pod, method string, now time.Time) error
}

// nodeEdit is a change to a node: its whole list of taints, the labels that change, and its taintedAnnotation.
type nodeEdit struct {
	taints []corev1.Taint
	labels map[string]*string
	record string
}

type apiCluster struct {
	client     kubernetes.Interface
	nodeCache  corelisters.NodeLister
	namespaces kube.Namespaces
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
	return kube.Indexed[corev1.Pod](c.podCache, byNode, node)
}

func (c *apiCluster) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return c.namespaces.Get(ctx, name)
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

func (c *apiCluster) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	return kube.OrNil(c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}))
}

func (c *apiCluster) livePod(ctx context.Context, cached *corev1.Pod) (*corev1.Pod, error) {
	pod, err := kube.OrNil(c.client.CoreV1().Pods(cached.Namespace).Get(ctx, cached.Name, metav1.GetOptions{}))
	if pod == nil || pod.UID != cached.UID {
		return nil, err
	}
	return pod, nil
}

func (c *apiCluster) liveRenewal(ctx context.Context, node string) (time.Time, error) {
	lease, err := kube.OrNil(c.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{}))
	if lease == nil || lease.Spec.RenewTime == nil {
		return time.Time{}, err
	}
	return lease.Spec.RenewTime.Time, nil
}

// field returns a patch for a spec or status that sets one list. With no items, the patch clears the list.
func field[Item any](name string, items ...Item) map[string][]Item {
	return map[string][]Item{name: items}
}

func (c *apiCluster) editNode(ctx context.Context, node *corev1.Node, e nodeEdit) (*corev1.Node, error) {
	meta := kube.MetaPatch{
		ResourceVersion: node.ResourceVersion,
		Labels:          e.labels,
		Annotations:     map[string]*string{taintedAnnotation: view.Optional(e.record)},
	}
	return kube.PatchSpec(ctx, c.client.CoreV1().Nodes(), node.Name, meta, field("taints", e.taints...))
}

func (c *apiCluster) setConditions(ctx context.Context, node *corev1.Node, changed []corev1.NodeCondition) (*corev1.Node, error) {
	meta := kube.MetaPatch{ResourceVersion: node.ResourceVersion}
	return kube.PatchStatus(ctx, c.client.CoreV1().Nodes(), node.Name, meta, field("conditions", changed...))
}

func (c *apiCluster) setTolerations(ctx context.Context, pod *corev1.Pod, plan tolerationPlan) error {
	meta := kube.MetaPatch{
		ResourceVersion: pod.ResourceVersion,
		Annotations:     map[string]*string{tolerationsAnnotation: view.Optional(plan.annotation)},
	}
	_, err := kube.PatchSpec(ctx, c.client.CoreV1().Pods(pod.Namespace), pod.Name, meta, field("tolerations", plan.tolerations...))
	return kube.IgnoreNotFound(err)
}

func (c *apiCluster) setPodCondition(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) (*corev1.Pod, error) {
	meta := kube.MetaPatch{ResourceVersion: pod.ResourceVersion}
	return kube.PatchStatus(ctx, c.client.CoreV1().Pods(pod.Namespace), pod.Name, meta, field("conditions", condition))
}

func (c *apiCluster) markNotReady(ctx context.Context, pod *corev1.Pod, now time.Time) error {
	notReady := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}
	_, err := c.setPodCondition(ctx, pod, notReady)
	return err
}

func (c *apiCluster) remove(ctx context.Context, pod *corev1.Pod, method string, now time.Time) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if method == byEvict {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
		// Turn off retries. The client would wait for a disruption budget's Retry-After, and then evict based on old reads.
		return c.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(ctx).Error()
	}

	// A Job's failure policy uses this condition to tell a disruption from a crash.
	disruption := corev1.PodCondition{
		Type:               corev1.DisruptionTarget,
		Status:             corev1.ConditionTrue,
		ObservedGeneration: pod.Generation,
		LastTransitionTime: metav1.NewTime(now),
		Reason:             "DeletionByTaintManager",
		Message:            "Taint manager: deleting due to NoExecute taint",
	}
	if _, err := c.setPodCondition(ctx, pod, disruption); err != nil {
		return err
	}
	return c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
}
