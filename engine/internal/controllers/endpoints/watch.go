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
	// outsideDelay keeps a fight with another writer slow.
	outsideDelay = time.Second
)

func serviceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func (c *Controller) watch() ([]cache.DoneChecker, error) {
	core := c.host.Informers.Core().V1()
	c.services, c.nodes = core.Services().Lister(), core.Nodes().Lister()
	c.namespaces = c.host.WatchNamespaces(func(name string) {
		if !c.point.Empty() {
			c.revisit(func(l *indexedService) bool { return l.key.Namespace == name })
		}
	})
	c.slices, c.selectorIndex.pods = c.host.Informers.Discovery().V1().EndpointSlices().Informer(), core.Pods().Informer().GetIndexer()
	if err := kube.Index(c.slices, byService, func(s *discoveryv1.EndpointSlice) []string { return []string{serviceOf(s).String()} }); err != nil {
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
	return kube.Watch(c.endpointsWriter.cache, func(was, is *stored) {
		key := cache.MetaObjectToName(cmp.Or(is, was))
		if c.endpointsWriter.heard(key, was, is) || c.isAboutProbe(key) {
			return
		}
		if c.canary != nil || is.isManaged() || c.selectorIndex.find(key) != nil {
			c.queue.AddAfter(key, outsideDelay)
		}
	})
}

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

func (c *Controller) podChanged(was, is *corev1.Pod) {
	if was != nil && is != nil && was.UID == is.UID && maps.Equal(was.Labels, is.Labels) && was.Spec.NodeName == is.Spec.NodeName &&
		slices.Equal(was.Status.PodIPs, is.Status.PodIPs) && sliceutil.IsPodReady(was) == sliceutil.IsPodReady(is) &&
		(was.DeletionTimestamp == nil) == (is.DeletionTimestamp == nil) && sliceutil.ShouldPodBeInEndpoints(was, true) == sliceutil.ShouldPodBeInEndpoints(is, true) {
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
	if was != nil && is != nil && weigh(was) == weigh(is) {
		return
	}
	c.recount.Ask()
	if was == nil {
		c.revisit(func(l *indexedService) bool { return l.lacksNode.Load() })
	} else if is == nil || weigh(was).zone != weigh(is).zone {
		c.revisit(func(*indexedService) bool { return true })
	}
}

func (c *Controller) countZones() {
	if now := c.countCapacity(); !reflect.DeepEqual(c.zoneCapacity.Swap(now), now) {
		asked := !c.point.Empty()
		c.revisit(func(l *indexedService) bool { return asked || l.auto.Load() })
	}
}

func (c *Controller) sliceChanged(was, is *discoveryv1.EndpointSlice) {
	if was != nil && (is == nil || was.UID != is.UID || serviceOf(was) != serviceOf(is) || managerOf(was) != managerOf(is)) {
		// A slice that we relabel ourselves is still tracked.
		if is == nil || was.UID != is.UID || c.tracker.ShouldSync(is) {
			c.noteSlice(was, !c.tracker.HandleDeletion(was))
		}
	}
	if is != nil {
		c.noteSlice(is, c.tracker.ShouldSync(is))
	}
}

func (c *Controller) noteSlice(slice *discoveryv1.EndpointSlice, foreign bool) {
	key, manager := serviceOf(slice), managerOf(slice)
	if (manager != ours && manager != stocks) || key.Name == "" || c.isAboutProbe(key) {
		return
	}
	switch l := c.selectorIndex.find(key); {
	case l != nil && (l.waiting.Load() || (foreign && manager == stocks && !c.replacing())):
		c.queue.Add(key)
	case foreign && (l != nil || manager == ours):
		c.queue.AddAfter(key, outsideDelay)
	}
}

func (c *Controller) revisit(wanted func(*indexedService) bool) {
	for _, key := range c.selectorIndex.where(wanted) {
		c.queue.AddBehind(key)
	}
}

// revisitServices also finds Endpoints whose Service went while no controller ran.
func (c *Controller) revisitServices() {
	all, _ := c.services.List(labels.Everything()) // a lister's List does not fail
	for _, service := range all {
		c.queue.Add(cache.MetaObjectToName(service))
	}
	for _, obj := range c.endpointsWriter.cache.GetStore().List() {
		c.queue.AddBehind(cache.MetaObjectToName(obj.(*stored)))
	}
}
