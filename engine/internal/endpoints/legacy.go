package endpoints

import (
	"context"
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

	"github.com/trimtab/trimtab/engine/internal/loop"
)

const legacyManagerLabel, legacyManager = "endpoints.kubernetes.io/managed-by", "endpoint-controller"

// mostYield is how long Endpoints wait while slices do. Changes meanwhile share one write.
const mostYield = 5 * time.Second

// legacy keeps Endpoints objects. Like stock's, it has workers and a rate limit
// of its own, so that no slice waits for one.
type legacy struct {
	host   *loop.Host
	client kubernetes.Interface
	cache  cache.SharedIndexInformer
	queue  *loop.Queue[cache.ObjectName]
	seed   maphash.Seed
	// backlog is how many Services wait for their slices.
	backlog func() int

	mu     sync.Mutex
	orders map[cache.ObjectName]*order
	// written has our writes until the cache shows them.
	written map[cache.ObjectName]*stored
}

// order is the newest wish for a Service's Endpoints.
type order struct {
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

func newLegacy(host *loop.Host, workers int, backlog func() int) (*legacy, error) {
	config := rest.CopyConfig(host.REST)
	config.WarningHandlerWithContext = rest.NoWarnings{} // each answer says that the kind is deprecated
	client, err := loop.NewClient(config)
	if err != nil {
		return nil, err
	}
	l := &legacy{
		host: host, backlog: backlog, client: client, cache: coreinformers.NewEndpointsInformer(client, "", 0, cache.Indexers{}), seed: maphash.MakeSeed(),
		orders: map[cache.ObjectName]*order{}, written: map[cache.ObjectName]*stored{},
	}
	l.queue = loop.NewQueue(host, loop.QueueOptions{Name: "endpoint", Workers: workers, RetryStart: 100 * time.Millisecond, RetryMax: 30 * time.Second}, l.reconcile)
	return l, l.cache.SetTransform(func(obj any) (any, error) {
		if whole, ok := obj.(*corev1.Endpoints); ok {
			return l.reduce(whole), nil
		}
		return obj, nil
	})
}

func (l *legacy) reduce(whole *corev1.Endpoints) *stored {
	whole.ManagedFields = nil
	return &stored{whole.ObjectMeta, digest(l.seed, whole.Subsets)}
}

func (l *legacy) publish(key cache.ObjectName, o order) {
	l.mu.Lock()
	if o.since = l.host.Clock.Now(); l.orders[key] != nil {
		o.since = l.orders[key].since
	}
	l.orders[key] = &o
	l.mu.Unlock()
	l.queue.Add(key)
}

func older(a, b *stored) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order < 0
}

// heard reports whether an event is of our own write, or of one before it.
func (l *legacy) heard(key cache.ObjectName, was, is *stored) (own bool) {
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

func (l *legacy) newest(key cache.ObjectName) *stored {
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

func (l *legacy) reconcile(ctx context.Context, key cache.ObjectName) (_ loop.Result, err error) {
	l.mu.Lock()
	o := l.orders[key]
	l.mu.Unlock()
	switch {
	case o == nil:
	case l.backlog() > 0 && l.host.Clock.Since(o.since) < mostYield:
		return loop.Result{After: 200 * time.Millisecond}, nil
	case o.remove:
		err = l.remove(ctx, key, o.service)
	default:
		err = l.write(ctx, key, o)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		delete(l.written, key)
	} else if l.orders[key] == o {
		delete(l.orders, key)
	}
	return loop.Result{}, err
}

func (l *legacy) write(ctx context.Context, key cache.ObjectName, o *order) (err error) {
	more := map[string]string{legacyManagerLabel: legacyManager}
	if len(o.service.Spec.Selector) == 0 {
		more[discoveryv1.LabelSkipMirror] = "true"
	}
	want := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	labels := inherited(o.service, more)
	var truncated bool
	want.Subsets, truncated = subsetsOf(o.service, o.members)
	has := l.newest(key)
	if has != nil {
		if len(o.service.Spec.Selector) == 0 && has.Labels[legacyManagerLabel] != legacyManager {
			return nil // a person's
		}
		if _, marked := has.Annotations[corev1.EndpointsOverCapacity]; marked == truncated && has.digest == digest(l.seed, want.Subsets) && maps.Equal(has.Labels, labels) {
			return nil
		}
		want.ObjectMeta = has.ObjectMeta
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
		l.host.Events.Eventf(o.service, corev1.EventTypeWarning, reason, "%.900s", err)
		fallthrough
	case err != nil:
		return fmt.Errorf("write the Endpoints: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written[key] = l.reduce(want)
	return nil
}

// remove deletes what a controller wrote and nobody keeps up any more, lest it be
// mirrored into stale slices. Endpoints that a person wrote are left alone.
func (l *legacy) remove(ctx context.Context, key cache.ObjectName, seen *corev1.Service) error {
	has := l.newest(key)
	if has == nil || has.Labels[legacyManagerLabel] != legacyManager {
		return nil
	}
	live, err := l.client.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err == nil && (seen == nil || len(live.Spec.Selector) > 0) {
		return nil // its event is on the way
	} else if loop.UnlessGone(err) != nil {
		return err
	}
	if err := l.client.CoreV1().Endpoints(key.Namespace).Delete(ctx, key.Name, loop.Exactly(has)); !apierrors.IsNotFound(err) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.written, key)
	return nil
}
