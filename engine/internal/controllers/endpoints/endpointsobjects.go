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
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	legacyManagerLabel = "endpoints.kubernetes.io/managed-by"
	legacyManager      = "endpoint-controller"
)

// managedLabel marks the Endpoints of an annotated Service. When the stock controller
// takes the Service back, it removes this label and the skip-mirror label.
const managedLabel = "trimtab.dev/managed"

// maxWaitForSlices is the longest that a write of Endpoints waits while its namespace's slices are queued.
// The changes in that time share one write.
const maxWaitForSlices = 5 * time.Second

// endpointsWriter writes Endpoints objects. Like the stock controller, it has its own
// workers and rate limit, so that a slice never waits for an Endpoints object.
type endpointsWriter struct {
	host   *kube.Host
	client kubernetes.Interface
	cache  *kube.Cache[*cachedEndpoints]
	queue  *kube.Queue[cache.ObjectName]
	seed   maphash.Seed
	// hasBacklog reports whether a Service in a namespace waits for its slices.
	hasBacklog func(namespace string) bool
	// batchPeriod is how long an update waits for others to share its write.
	batchPeriod time.Duration

	mu       sync.Mutex
	requests map[cache.ObjectName]*endpointsRequest
}

// endpointsRequest is the latest desired state of a Service's Endpoints.
type endpointsRequest struct {
	// service is nil if it is gone.
	service *corev1.Service
	members []member
	trigger time.Time
	remove  bool
	// since is when the oldest request that is not yet written arrived.
	since time.Time
}

// cachedEndpoints is what the cache keeps of an Endpoints object.
type cachedEndpoints struct {
	metav1.ObjectMeta
	digest uint64
}

// newEndpointsClient hides the warning, in each answer, that Endpoints are deprecated.
func newEndpointsClient(host *kube.Host) (kubernetes.Interface, error) {
	config := rest.CopyConfig(host.REST)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return kube.NewClient(config)
}

func newEndpointsWriter(
	host *kube.Host, caches *kube.Caches, options Options, hasBacklog func(namespace string) bool,
) (*endpointsWriter, error) {
	client, err := newEndpointsClient(host)
	if err != nil {
		return nil, err
	}
	w := &endpointsWriter{
		host:       host,
		hasBacklog: hasBacklog,
		client:     client,
		seed:       maphash.MakeSeed(),
		requests:   map[cache.ObjectName]*endpointsRequest{},
		// Subtract the slices' batch period, because a pod's change has already waited that long.
		batchPeriod: options.EndpointsBatchPeriod - options.BatchPeriod,
	}
	w.queue = kube.NewQueue(host, kube.QueueOptions{
		Name:       "endpoint",
		Workers:    options.EndpointsWorkers,
		RetryStart: 100 * time.Millisecond,
		RetryMax:   30 * time.Second,
	}, w.reconcile)
	w.cache = kube.Shared(caches, kube.Keep(endpointsResource(), w.reduce))
	return w, nil
}

// endpointsResource keeps all annotations, because the objects are written by update.
func endpointsResource() kube.Resource[*corev1.Endpoints] {
	return kube.Whole[corev1.Endpoints](corev1.SchemeGroupVersion.WithResource("endpoints"), kube.Namespaced)
}

func (w *endpointsWriter) reduce(whole *corev1.Endpoints) *cachedEndpoints {
	whole.ManagedFields = nil
	return &cachedEndpoints{whole.ObjectMeta, digest(w.seed, whole.Subsets)}
}

func (w *endpointsWriter) publish(key cache.ObjectName, request endpointsRequest) {
	w.mu.Lock()
	request.since = w.host.Clock.Now()
	if w.requests[key] != nil {
		request.since = w.requests[key].since
	}
	w.requests[key] = &request
	w.mu.Unlock()
	w.queue.Add(key)
}

// cancel drops the pending request for a Service that the engine no longer publishes.
func (w *endpointsWriter) cancel(key cache.ObjectName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.requests, key)
}

// isManaged reports whether we wrote the Endpoints for an annotated Service, or may be writing them now.
func (w *endpointsWriter) isManaged(key cache.ObjectName) bool {
	w.mu.Lock()
	pending := w.requests[key]
	w.mu.Unlock()
	writing := pending != nil && !pending.remove && len(pending.service.Spec.Selector) == 0
	return writing || w.newest(key).isManaged()
}

func (s *cachedEndpoints) isManaged() bool {
	return s != nil && s.Labels[managedLabel] == "true" && s.Labels[discoveryv1.LabelSkipMirror] == "true"
}

// newest returns the cached Endpoints, or our own last write if the cache does not have it yet.
func (w *endpointsWriter) newest(key cache.ObjectName) *cachedEndpoints {
	return w.cache.GetIn(key.Namespace, key.Name)
}

func (w *endpointsWriter) reconcile(ctx context.Context, key cache.ObjectName) (_ kube.Result, err error) {
	w.mu.Lock()
	request := w.requests[key]
	w.mu.Unlock()
	switch {
	case request == nil:
	case w.hasBacklog(key.Namespace) && w.host.Clock.Since(request.since) < maxWaitForSlices:
		return kube.Result{After: 200 * time.Millisecond}, nil
	case request.remove:
		err = w.remove(ctx, key, request.service)
	case w.host.Clock.Since(request.since) < w.batchPeriod && w.newest(key) != nil:
		return w.host.At(request.since.Add(w.batchPeriod)), nil
	default:
		err = w.write(ctx, key, request)
	}
	if errors.Is(err, errStale) {
		// The Service's event will replace this request. Retry it later, in case the event changes nothing.
		return kube.Result{After: foreignChangeDelay}, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && w.requests[key] == request {
		delete(w.requests, key)
	}
	return kube.Result{}, err
}

// write creates or updates a Service's Endpoints:
//  1. Build the desired labels and subsets. Stop if the current object already has them.
//  2. Before taking over the Endpoints of an annotated Service, confirm the Service with a live read.
//  3. Write the object, and remember it until the cache shows it.
func (w *endpointsWriter) write(ctx context.Context, key cache.ObjectName, request *endpointsRequest) (err error) {
	more := map[string]string{legacyManagerLabel: legacyManager}
	annotated := len(request.service.Spec.Selector) == 0
	if annotated {
		more[discoveryv1.LabelSkipMirror] = "true"
		more[managedLabel] = "true"
	}
	want := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	labels := inheritedLabels(request.service, more)
	var truncated bool
	want.Subsets, truncated = subsetsOf(request.service, request.members)

	current := w.newest(key)
	if current != nil {
		if annotated && current.Labels[legacyManagerLabel] != legacyManager {
			return nil // A person wrote these Endpoints, so leave them alone.
		}
		_, markedTruncated := current.Annotations[corev1.EndpointsOverCapacity]
		if markedTruncated == truncated && current.digest == digest(w.seed, want.Subsets) && maps.Equal(current.Labels, labels) {
			return nil
		}
		want.ObjectMeta = current.ObjectMeta
	}
	if annotated && !current.isManaged() {
		// The stock controller may have taken the Service back. It does not repair Endpoints that somebody overwrites.
		if err := confirmService(ctx, w.client, key, request.service); err != nil {
			return err
		}
	}

	want.Labels = labels
	want.Annotations = withTriggerTime(want.Annotations, request.trigger)
	delete(want.Annotations, corev1.EndpointsOverCapacity)
	if truncated {
		want.Annotations[corev1.EndpointsOverCapacity] = "truncated"
	}
	reason := "FailedToUpdateEndpoint"
	client := w.client.CoreV1().Endpoints(key.Namespace)
	if current == nil {
		reason = "FailedToCreateEndpoint"
		want, err = client.Create(ctx, want, metav1.CreateOptions{})
	} else {
		want, err = client.Update(ctx, want, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case err != nil && !apierrors.IsConflict(err):
		w.host.Events.Eventf(request.service, corev1.EventTypeWarning, reason, "%v", err)
		fallthrough
	case err != nil:
		return fmt.Errorf("write the Endpoints: %w", err)
	}

	w.cache.Remember(w.reduce(want))
	return nil
}

// remove deletes Endpoints that a controller wrote and that no controller maintains any more.
// Endpoints that a person wrote are left alone.
func (w *endpointsWriter) remove(ctx context.Context, key cache.ObjectName, seen *corev1.Service) error {
	current := w.newest(key)
	if current == nil || current.Labels[legacyManagerLabel] != legacyManager {
		return nil
	}
	if seen != nil && len(seen.Spec.Selector) > 0 && seen.Spec.Type != corev1.ServiceTypeExternalName {
		return nil // The stock controller takes them over.
	}
	if err := confirmService(ctx, w.client, key, seen); err != nil {
		return err
	}
	err := w.client.CoreV1().Endpoints(key.Namespace).Delete(ctx, key.Name, kube.Exactly(current))
	return w.host.ReportRefusal(eventTarget(key, seen), "delete the Endpoints", kube.IgnoreNotFound(err))
}
