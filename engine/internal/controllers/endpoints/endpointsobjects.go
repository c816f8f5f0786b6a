package endpoints

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const legacyManagerLabel, legacyManager = "endpoints.kubernetes.io/managed-by", "endpoint-controller"

// managedLabel marks the Endpoints of an annotated Service. Stock drops it, with
// the label against mirroring, when it takes the Service back.
const managedLabel = "trimtab.dev/managed"

// mostYield is how long Endpoints wait while slices do. Changes meanwhile share one write.
const mostYield = 5 * time.Second

// endpointsWriter keeps Endpoints objects. Like stock's, it has workers and a rate limit
// of its own, so that no slice waits for one.
type endpointsWriter struct {
	host   *kube.Host
	client kubernetes.Interface
	cache  cache.SharedIndexInformer
	queue  *kube.Queue[cache.ObjectName]
	seed   maphash.Seed
	// backlog is how many Services wait for their slices.
	backlog func() int
	// batchPeriod is how long an update waits for others to share its write.
	batchPeriod time.Duration

	mu     sync.Mutex
	orders map[cache.ObjectName]*endpointsRequest
	// written has our writes until the cache shows them.
	written map[cache.ObjectName]*stored
}

// endpointsRequest is the newest wish for a Service's Endpoints.
type endpointsRequest struct {
	// service is nil if it is gone.
	service *corev1.Service
	members []member
	trigger time.Time
	remove  bool
	// since is when the oldest wish came that is not yet met.
	since time.Time
}

// stored is what the cache keeps of an Endpoints object.
type stored struct {
	metav1.ObjectMeta
	digest uint64
}

// newEndpointsClient hides the warning, in each answer, that Endpoints are deprecated.
func newEndpointsClient(host *kube.Host) (kubernetes.Interface, error) {
	config := rest.CopyConfig(host.REST)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return kube.NewClient(config)
}

func newEndpointsWriter(host *kube.Host, options Options, backlog func() int) (*endpointsWriter, error) {
	client, err := newEndpointsClient(host)
	if err != nil {
		return nil, err
	}
	l := &endpointsWriter{
		host: host, backlog: backlog, client: client, cache: coreinformers.NewEndpointsInformer(client, "", 0, cache.Indexers{}), seed: maphash.MakeSeed(),
		orders: map[cache.ObjectName]*endpointsRequest{}, written: map[cache.ObjectName]*stored{},
		// A pod's change has already waited for the slices' period.
		batchPeriod: options.EndpointsBatchPeriod - options.BatchPeriod,
	}
	l.queue = kube.NewQueue(host, kube.QueueOptions{Name: "endpoint", Workers: options.EndpointsWorkers, RetryStart: 100 * time.Millisecond, RetryMax: 30 * time.Second}, l.reconcile)
	return l, l.cache.SetTransform(func(obj any) (any, error) {
		if whole, ok := obj.(*corev1.Endpoints); ok {
			return l.reduce(whole), nil
		}
		return obj, nil
	})
}

func (l *endpointsWriter) reduce(whole *corev1.Endpoints) *stored {
	whole.ManagedFields = nil
	return &stored{whole.ObjectMeta, digest(l.seed, whole.Subsets)}
}

func (l *endpointsWriter) publish(key cache.ObjectName, o endpointsRequest) {
	l.mu.Lock()
	if o.since = l.host.Clock.Now(); l.orders[key] != nil {
		o.since = l.orders[key].since
	}
	l.orders[key] = &o
	l.mu.Unlock()
	l.queue.Add(key)
}

// cancel drops the order for a Service that the engine no longer publishes.
func (l *endpointsWriter) cancel(key cache.ObjectName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.orders, key)
}

// isManaged reports whether we wrote the Endpoints for an annotated Service, or may be writing them now.
func (l *endpointsWriter) isManaged(key cache.ObjectName) bool {
	l.mu.Lock()
	pending := l.orders[key]
	l.mu.Unlock()
	writing := pending != nil && !pending.remove && len(pending.service.Spec.Selector) == 0
	return writing || l.newest(key).isManaged()
}

func (s *stored) isManaged() bool {
	return s != nil && s.Labels[managedLabel] == "true" && s.Labels[discoveryv1.LabelSkipMirror] == "true"
}

func older(a, b *stored) bool {
	endpointsRequest, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && endpointsRequest < 0
}

// heard reports whether an event is of our own write, or of one before it.
func (l *endpointsWriter) heard(key cache.ObjectName, was, is *stored) (own bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.written[key]
	if last == nil {
		return false
	}
	if (is == nil && was.UID == last.UID) || (is != nil && !older(is, last)) {
		delete(l.written, key)
	}
	return is != nil && !older(last, is)
}

func (l *endpointsWriter) newest(key cache.ObjectName) *stored {
	// In this order, since a write is forgotten only once it is cached.
	l.mu.Lock()
	defer l.mu.Unlock()
	obj, _, _ := l.cache.GetStore().GetByKey(key.String()) // a cache's read does not fail
	cached, _ := obj.(*stored)
	if last := l.written[key]; last != nil && (cached == nil || older(cached, last)) {
		return last
	}
	delete(l.written, key)
	return cached
}

func (l *endpointsWriter) reconcile(ctx context.Context, key cache.ObjectName) (_ kube.Result, err error) {
	l.mu.Lock()
	o := l.orders[key]
	l.mu.Unlock()
	switch {
	case o == nil:
	case l.backlog() > 0 && l.host.Clock.Since(o.since) < mostYield:
		return kube.Result{After: 200 * time.Millisecond}, nil
	case o.remove:
		err = l.remove(ctx, key, o.service)
	case l.host.Clock.Since(o.since) < l.batchPeriod && l.newest(key) != nil:
		return l.host.At(o.since.Add(l.batchPeriod)), nil
	default:
		err = l.write(ctx, key, o)
	}
	if errors.Is(err, errStale) {
		// The Service's event will replace this order. If that changes nothing, it is tried again.
		return kube.Result{After: outsideDelay}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		delete(l.written, key)
	} else if l.orders[key] == o {
		delete(l.orders, key)
	}
	return kube.Result{}, err
}

func (l *endpointsWriter) write(ctx context.Context, key cache.ObjectName, o *endpointsRequest) (err error) {
	more := map[string]string{legacyManagerLabel: legacyManager}
	annotated := len(o.service.Spec.Selector) == 0
	if annotated {
		more[discoveryv1.LabelSkipMirror] = "true"
		more[managedLabel] = "true"
	}
	want := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	labels := inherited(o.service, more)
	var truncated bool
	want.Subsets, truncated = subsetsOf(o.service, o.members)
	has := l.newest(key)
	if has != nil {
		if annotated && has.Labels[legacyManagerLabel] != legacyManager {
			return nil // a person's
		}
		if _, marked := has.Annotations[corev1.EndpointsOverCapacity]; marked == truncated && has.digest == digest(l.seed, want.Subsets) && maps.Equal(has.Labels, labels) {
			return nil
		}
		want.ObjectMeta = has.ObjectMeta
	}
	if annotated && !has.isManaged() {
		// Stock may have the Service back, and it does not repair Endpoints that somebody overwrites.
		if err := confirmService(ctx, l.client, key, o.service); err != nil {
			return err
		}
	}
	want.Labels, want.Annotations = labels, stamped(want.Annotations, o.trigger)
	if delete(want.Annotations, corev1.EndpointsOverCapacity); truncated {
		want.Annotations[corev1.EndpointsOverCapacity] = "truncated"
	}
	reason := "FailedToUpdateEndpoint"
	if client := l.client.CoreV1().Endpoints(key.Namespace); has == nil {
		reason = "FailedToCreateEndpoint"
		want, err = client.Create(ctx, want, metav1.CreateOptions{})
	} else {
		want, err = client.Update(ctx, want, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case err != nil && !apierrors.IsConflict(err):
		l.host.Events.Eventf(o.service, corev1.EventTypeWarning, reason, "%v", err)
		fallthrough
	case err != nil:
		return fmt.Errorf("write the Endpoints: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written[key] = l.reduce(want)
	return nil
}

// remove deletes what a controller wrote and nobody keeps up any more.
// Endpoints that a person wrote are left alone.
func (l *endpointsWriter) remove(ctx context.Context, key cache.ObjectName, seen *corev1.Service) error {
	has := l.newest(key)
	if has == nil || has.Labels[legacyManagerLabel] != legacyManager {
		return nil
	}
	if seen != nil && len(seen.Spec.Selector) > 0 && seen.Spec.Type != corev1.ServiceTypeExternalName {
		return nil // stock takes them over
	}
	if err := confirmService(ctx, l.client, key, seen); err != nil {
		return err
	}
	if err := l.client.CoreV1().Endpoints(key.Namespace).Delete(ctx, key.Name, kube.Exactly(has)); !apierrors.IsNotFound(err) {
		return l.host.ReportRefusal(eventTarget(key, seen), "delete the Endpoints", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.written, key)
	return nil
}
