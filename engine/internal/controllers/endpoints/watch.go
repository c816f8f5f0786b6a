package endpoints

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	sliceutil "k8s.io/endpointslice/util"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	byService = "service"
	// foreignChangeDelay is how long to wait before undoing another writer's change, so that a fight with it stays slow.
	foreignChangeDelay = time.Second
)

func serviceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func (c *Controller) watch() ([]cache.DoneChecker, error) {
	core := c.host.Informers.Core().V1()
	c.services = core.Services().Lister()
	c.nodes = core.Nodes().Lister()
	c.namespaces = c.host.WatchNamespaces(func(name string) {
		if !c.point.Empty() {
			c.requeueWhere(func(entry *indexedService) bool { return entry.key.Namespace == name })
		}
	})
	c.slices = c.host.Informers.Discovery().V1().EndpointSlices().Informer()
	c.selectorIndex.pods = core.Pods().Informer().GetIndexer()
	serviceKey := func(s *discoveryv1.EndpointSlice) []string { return []string{serviceOf(s).String()} }
	if err := kube.Index(c.slices, byService, serviceKey); err != nil {
		return nil, err
	}
	return []cache.DoneChecker{
		kube.Watch(core.Services().Informer(), c.serviceChanged),
		kube.Watch(core.Pods().Informer(), c.podChanged),
		kube.Watch(core.Nodes().Informer(), c.nodeChanged),
		kube.Watch(c.slices, c.sliceChanged),
		c.namespaces.Synced,
	}, nil
}

func (c *Controller) watchEndpoints() cache.DoneChecker {
	return kube.Watch(c.endpointsWriter.cache, func(was, is *cachedEndpoints) {
		key := cache.MetaObjectToName(cmp.Or(is, was))
		own := c.endpointsWriter.isOwnWrite(key, was, is)
		if own || c.isAboutProbe(key) {
			return
		}
		if c.canary != nil || is.isManaged() || c.selectorIndex.find(key) != nil {
			c.queue.AddAfter(key, foreignChangeDelay)
		}
	})
}

// isAboutProbe reports whether key names the canary's probe. If so, it also tells the canary to check the probe.
func (c *Controller) isAboutProbe(key cache.ObjectName) bool {
	if c.canary == nil || key != cache.NewObjectName(c.host.Namespace, c.canary.Name()) {
		return false
	}
	c.canary.Check()
	return true
}

func (c *Controller) serviceChanged(was, is *corev1.Service) {
	if key := cache.MetaObjectToName(cmp.Or(is, was)); !c.isAboutProbe(key) {
		c.queue.Add(key)
	}
}

// sameForEndpoints reports whether two versions of a pod give the same endpoints.
func sameForEndpoints(was, is *corev1.Pod) bool {
	return was.UID == is.UID &&
		maps.Equal(was.Labels, is.Labels) &&
		was.Spec.NodeName == is.Spec.NodeName &&
		slices.Equal(was.Status.PodIPs, is.Status.PodIPs) &&
		sliceutil.IsPodReady(was) == sliceutil.IsPodReady(is) &&
		(was.DeletionTimestamp == nil) == (is.DeletionTimestamp == nil) &&
		sliceutil.ShouldPodBeInEndpoints(was, includeTerminating) == sliceutil.ShouldPodBeInEndpoints(is, includeTerminating)
}

func (c *Controller) podChanged(was, is *corev1.Pod) {
	if was != nil && is != nil && sameForEndpoints(was, is) {
		return
	}
	for _, key := range c.selectorIndex.move(was, is) {
		if c.options.BatchPeriod > 0 {
			c.queue.AddAfter(key, c.options.BatchPeriod)
		} else {
			c.queue.Add(key)
		}
	}
}

func (c *Controller) nodeChanged(was, is *corev1.Node) {
	if was != nil && is != nil && capacityOfNode(was) == capacityOfNode(is) {
		return
	}
	c.recount.Ask()
	if was == nil {
		c.requeueWhere(func(entry *indexedService) bool { return entry.lacksNode.Load() })
	} else if is == nil || capacityOfNode(was).zone != capacityOfNode(is).zone {
		c.requeueWhere(func(*indexedService) bool { return true })
	}
}

func (c *Controller) countZones() {
	current := c.countCapacity()
	previous := c.zoneCapacity.Swap(current)
	if !reflect.DeepEqual(previous, current) {
		asked := !c.point.Empty()
		c.requeueWhere(func(entry *indexedService) bool { return asked || entry.auto.Load() })
	}
}

func (c *Controller) sliceChanged(was, is *discoveryv1.EndpointSlice) {
	if was != nil {
		deleted := is == nil || was.UID != is.UID
		relabelled := !deleted && (serviceOf(was) != serviceOf(is) || managerOf(was) != managerOf(is))
		// Treat a relabelled slice as deleted, unless we relabelled it ourselves. Then it is still tracked.
		if deleted || (relabelled && c.tracker.ShouldSync(is)) {
			expected := c.tracker.HandleDeletion(was)
			c.noteSlice(was, !expected)
		}
	}
	if is != nil {
		c.noteSlice(is, c.tracker.ShouldSync(is))
	}
}

// noteSlice queues a slice's Service if it needs a reconcile. foreign is true if somebody else made the change.
func (c *Controller) noteSlice(slice *discoveryv1.EndpointSlice, foreign bool) {
	key := serviceOf(slice)
	manager := managerOf(slice)
	knownManager := manager == ourManager || manager == stockManager
	if !knownManager || key.Name == "" || c.isAboutProbe(key) {
		return
	}

	entry := c.selectorIndex.find(key)
	changedByStock := foreign && manager == stockManager && !c.replacing()
	switch {
	case entry != nil && (entry.waiting.Load() || changedByStock):
		c.queue.Add(key)
	case foreign && (entry != nil || manager == ourManager):
		c.queue.AddAfter(key, foreignChangeDelay)
	}
}

func (c *Controller) requeueWhere(wanted func(*indexedService) bool) {
	for _, key := range c.selectorIndex.where(wanted) {
		c.queue.AddBehind(key)
	}
}

// requeueAllServices queues every Service. It also queues every Endpoints object, whose Service may have gone while no controller ran.
func (c *Controller) requeueAllServices() {
	all, _ := c.services.List(labels.Everything()) // a lister's List does not fail
	for _, service := range all {
		c.queue.Add(cache.MetaObjectToName(service))
	}
	for _, obj := range c.endpointsWriter.cache.GetStore().List() {
		c.queue.AddBehind(cache.MetaObjectToName(obj.(*cachedEndpoints)))
	}
}
