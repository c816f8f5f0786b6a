// Package eviction decides when and how pods leave a node that has a NoExecute
// taint, with the modules on eviction.pod and eviction.zone.
//
// Beside the stock controllers, it can remove a pod sooner, by evicting it itself,
// or later, by raising its tolerations ahead of time. In replace mode it also
// monitors the nodes' health and taints them.
//
// No module can override these safety rules:
//   - A pod is removed only if a live read shows that its node is tainted.
//   - Early evictions are rate-limited in each zone.
//   - No pod is removed for a node's health while every zone is down.
package eviction

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const workers = 8

// Controller feeds the reconciler from informers and queues.
type Controller struct {
	*reconciler
	api       *apiCluster
	nodeQueue *kube.Queue[string]
	podQueue  *kube.Queue[cache.ObjectName]
	reloaded  kube.Trigger
}

// New asks for the points. It starts no cache: Lead does, so that a replica
// that is not the leader keeps no pods in memory.
func New(host *kube.Host, set *decision.Set, options Options) (*Controller, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	c := &Controller{reconciler: newReconciler(host, set, options), api: &apiCluster{client: host.Client}}
	c.nodeQueue = kube.NewQueue(host, kube.QueueOptions{Name: "eviction_nodes", Workers: workers, RetryMax: 30 * time.Second},
		func(ctx context.Context, name string) (kube.Result, error) {
			next, err := c.reconcile(ctx, name)
			return host.At(next), err
		})
	podOptions := kube.QueueOptions{Name: "eviction_tolerations", Workers: workers / 2, RetryMax: time.Minute}
	c.podQueue = kube.NewQueue(host, podOptions, c.reconcilePod)
	c.cluster = c.api
	c.queueNode = c.nodeQueue.Add
	c.reloaded = host.NewTrigger("eviction_modules", func() { c.requeuePods(c.api.podCache.GetStore().List()) })
	c.podPoint.OnChange(c.reloaded.Ask)
	return c, nil
}

// Lists are the resources that Lead will watch.
func (*Controller) Lists() []schema.GroupVersionResource {
	core := corev1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{core("pods"), core("nodes"), core("namespaces")}
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	if filled, err := c.host.FillLate(ctx, "eviction", c.Lists(), c.watch); !filled {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	if c.options.Replace {
		// Watch the Leases only after the nodes have synced. A heartbeat for an unknown node would be ignored.
		leases := coordinationinformers.NewLeaseInformer(c.host.Client, corev1.NamespaceNodeLease, 0, cache.Indexers{})
		_ = leases.SetTransform(kube.Trim) // This cannot fail, because the informer has not started.
		kube.Watch(leases, func(_, is *coordinationv1.Lease) {
			if is != nil && is.Spec.RenewTime != nil {
				c.leaseRenewed(is.Name, is.Spec.RenewTime.Time)
			}
		})
		running.Go(func() { leases.RunWithContext(ctx) })
		if !cache.WaitFor(ctx, "", leases.HasSyncedChecker()) {
			return nil
		}
	}
	c.monitor(ctx)
	c.host.MarkRunning("eviction")
	kube.Together(ctx, c.nodeQueue.Run, c.podQueue.Run, c.reloaded.Run, func(ctx context.Context) {
		c.host.Every(ctx, c.options.MonitorPeriod, func() { c.monitor(ctx) })
	})
	return nil
}

func (c *Controller) watch() ([]cache.DoneChecker, error) {
	core := c.host.Informers.Core().V1()
	nodes := core.Nodes().Informer()
	c.api.podCache = core.Pods().Informer()
	c.api.nodeCache = core.Nodes().Lister()
	if err := kube.Index(c.api.podCache, byNode, func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }); err != nil {
		return nil, err
	}
	kube.Watch(nodes, func(was, is *corev1.Node) {
		c.nodeChanged(was, is)
		if is == nil {
			return
		}
		c.nodeQueue.Add(is.Name)
		if was == nil || nodeInputChanged(was, is) || c.taintsMatter(was, is) {
			for _, pod := range c.api.podsOn(is.Name) {
				c.queuePod(pod, c.podQueue.AddBehind)
			}
		}
	})
	kube.Watch(c.api.podCache, c.podChanged)
	c.api.namespaces = c.host.WatchNamespaces(func(name string) {
		pods, _ := c.api.podCache.GetIndexer().ByIndex(cache.NamespaceIndex, name) // the index exists
		c.requeuePods(pods)
	})
	return []cache.DoneChecker{nodes.HasSyncedChecker(), c.api.namespaces.Synced, c.api.podCache.HasSyncedChecker()}, nil
}

// nodeInputChanged reports whether an update changed what modules see of a node.
func nodeInputChanged(was, is *corev1.Node) bool {
	return !reflect.DeepEqual(view.Meta(was), view.Meta(is)) || was.Status.NodeInfo != is.Status.NodeInfo
}

// podInputChanged reports whether an update may change the decision about a pod.
func podInputChanged(was, is *corev1.Pod) bool {
	return was.UID != is.UID ||
		was.Spec.NodeName != is.Spec.NodeName ||
		!kube.SameMetadata(was, is) ||
		!reflect.DeepEqual(view.Owner(was), view.Owner(is)) ||
		!slices.EqualFunc(was.Spec.Tolerations, is.Spec.Tolerations, sameToleration)
}

func (c *Controller) podChanged(was, is *corev1.Pod) {
	if is == nil {
		return
	}
	c.queueNodeOf(is)
	if was == nil || podInputChanged(was, is) {
		c.queuePod(is, c.podQueue.Add)
	}
}

func (c *Controller) requeuePods(pods []any) {
	for _, obj := range pods {
		c.queueNodeOf(obj.(*corev1.Pod))
		c.queuePod(obj.(*corev1.Pod), c.podQueue.AddBehind)
	}
}

func (c *Controller) queueNodeOf(pod *corev1.Pod) {
	if node := c.api.node(pod.Spec.NodeName); node != nil && (!isReady(node) || len(noExecute(node.Spec.Taints)) > 0) {
		c.nodeQueue.Add(node.Name)
	}
}

// taintsMatter reports whether a change of a node's taints changes which answers its pods store.
func (c *Controller) taintsMatter(was, is *corev1.Node) bool {
	return c.options.Replace && !slices.EqualFunc(noExecute(was.Spec.Taints), noExecute(is.Spec.Taints), sameTaint)
}

func (c *Controller) queuePod(pod *corev1.Pod, add func(cache.ObjectName)) {
	if pod.Spec.NodeName == "" {
		return
	}
	asked := !c.podPoint.Empty()
	if asked && c.options.Replace {
		node := c.api.node(pod.Spec.NodeName)
		asked = node != nil && len(noExecute(node.Spec.Taints)) > 0
	}
	if asked || pod.Annotations[tolerationsAnnotation] != "" {
		add(cache.MetaObjectToName(pod))
	}
}

func (c *Controller) reconcilePod(ctx context.Context, name cache.ObjectName) (kube.Result, error) {
	obj, exists, _ := c.api.podCache.GetStore().GetByKey(name.String()) // a cache's read does not fail
	if !exists {
		return kube.Result{}, nil
	}
	again, err := c.syncTolerations(ctx, obj.(*corev1.Pod))
	return c.host.At(again), err
}
