package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// keptRequests is how many of a namespace's oldest requests are never throttled.
	// They are few, so that they finish within Timeout even if a module uses all its time on each.
	keptRequests = 8
	// maxWait is how long any other request may take.
	maxWait = time.Second
	// maxRetryAfter is the longest delay, in seconds, that a throttled client is asked for.
	maxRetryAfter = 3
)

var errThrottled = errors.New("the namespace has too many slow requests")

// throttle keeps a namespace from piling up requests at one webhook. It goes by delay and not
// by count, so a burst of any size is served if it is served quickly.
//  1. A request that has taken maxWait is cancelled, unless it is among its namespace's keptRequests oldest.
//  2. The namespace is then overloaded. Its new requests are refused at once while it has keptRequests in flight.
//  3. The overload ends when the namespace has fewer than half that many.
//
// The zero value is ready to use.
type throttle struct {
	mu sync.Mutex
	// namespaces has only those with requests in flight.
	namespaces map[string]*namespaceLoad
}

type namespaceLoad struct {
	// requests are in the order in which they came.
	requests   []*pendingRequest
	overloaded bool
}

type pendingRequest struct{ cancel context.CancelCauseFunc }

// do calls judge, unless the namespace is overloaded. It returns errThrottled if it did not call judge, or made it give up.
func (t *throttle) do(ctx context.Context, namespace string, judge func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request := &pendingRequest{cancel}
	if !t.enter(namespace, request) {
		return errThrottled
	}
	defer t.leave(namespace, request)
	timer := time.AfterFunc(maxWait, func() { t.expire(namespace, request) })
	defer timer.Stop()

	// If judge has a verdict in spite of the cancellation, keep it. It may already have reserved something for the request.
	err := judge(ctx)
	gaveUp := err != nil && refusalIn(err) == nil
	if gaveUp && errors.Is(context.Cause(ctx), errThrottled) {
		return errThrottled
	}
	return err
}

func (t *throttle) enter(namespace string, request *pendingRequest) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.namespaces == nil {
		t.namespaces = map[string]*namespaceLoad{}
	}
	load := t.namespaces[namespace]
	if load == nil {
		load = &namespaceLoad{}
		t.namespaces[namespace] = load
	}
	if load.overloaded && len(load.requests) >= keptRequests {
		return false
	}
	load.requests = append(load.requests, request)
	return true
}

func (t *throttle) expire(namespace string, request *pendingRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	load := t.namespaces[namespace]
	if load != nil && slices.Index(load.requests, request) >= keptRequests {
		load.overloaded = true
		request.cancel(errThrottled)
	}
}

func (t *throttle) leave(namespace string, request *pendingRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	load := t.namespaces[namespace]
	load.requests = slices.DeleteFunc(load.requests, func(other *pendingRequest) bool { return other == request })
	if len(load.requests) < keptRequests/2 {
		load.overloaded = false
	}
	if len(load.requests) == 0 {
		delete(t.namespaces, namespace)
	}
}

// tooManyRequests is the refusal of a throttled request. The API server turns its delay into a Retry-After header.
// The delay is random, so that the clients of one burst do not all return together.
func tooManyRequests(namespace string) *apierrors.StatusError {
	message := fmt.Sprintf("namespace %q has too many requests waiting for this webhook; try again, or send fewer at once", namespace)
	return apierrors.NewTooManyRequests(message, 1+rand.N(maxRetryAfter))
}
