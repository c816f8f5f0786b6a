package serviceip

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// replica is a controller whose clock and caches the test sets. Its API server is empty, and counts writes.
type replica struct {
	*Controller
	clock  *testingclock.FakeClock
	writes atomic.Int64
	// answer, if set, answers in the empty server's place.
	answer http.HandlerFunc
}

func newReplica(t *testing.T) *replica {
	t.Helper()
	r := &replica{clock: testingclock.NewFakeClock(time.Now())}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet {
			r.writes.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		if r.answer != nil {
			r.answer(w, request)
			return
		}
		_, _ = fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)
	host, err := kube.NewHost(kube.Config{
		REST:      &rest.Config{Host: server.URL},
		Log:       slog.New(slog.DiscardHandler),
		Clock:     r.clock,
		Metrics:   prometheus.NewRegistry(),
		Namespace: "trimtab",
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(host.Close)
	host.Events = &record.FakeRecorder{}
	r.Controller, err = New(host, nil, nil, Options{Replace: true, NodePortRange: "30000-32767", Grace: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// waitsFor checks that step writes nothing until the wait is over on the replica's own clock, and then writes.
func (r *replica) waitsFor(t *testing.T, wait time.Duration, step func()) {
	t.Helper()
	step()
	r.clock.Step(wait - time.Second)
	step()
	if r.writes.Load() != 0 {
		t.Fatalf("it wrote before %s had passed", wait)
	}
	r.clock.Step(2 * time.Second)
	step()
	if r.writes.Load() != 1 {
		t.Fatalf("it made %d writes after %s; want 1", r.writes.Load(), wait)
	}
}

func TestAReservationLastsWhateverItsWritersClockSays(t *testing.T) {
	for _, writerAhead := range []time.Duration{-20 * time.Second, 20 * time.Second} {
		r := newReplica(t)
		written := r.clock.Now().Add(writerAhead)
		r.leaseChanged(nil, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				UID:               "lease",
				CreationTimestamp: metav1.NewTime(written),
				Annotations:       map[string]string{slotAnnotation: "10.96.0.9"},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: new("shop/web/IPv4/0"), RenewTime: new(metav1.NewMicroTime(written))},
		})
		r.waitsFor(t, reservationTTL, func() { r.expire(t.Context()) })
	}
}

func TestAFailingRequestKeepsOffAReservationThatWasTakenOver(t *testing.T) {
	r := newReplica(t)
	r.answer = func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Method == http.MethodDelete:
			t.Error("it deleted another request's reservation")
		case r.writes.Load() == 1:
			_, _ = fmt.Fprint(w, `{"metadata": {"uid": "lease", "resourceVersion": "1"}}`)
		default:
			// While the second port is being reserved, another replica takes the first one over.
			r.leaseChanged(nil, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{UID: "lease", ResourceVersion: "2", Annotations: map[string]string{slotAnnotation: "30000"}},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("shop/other/port/0")},
			})
			w.WriteHeader(http.StatusForbidden)
		}
	}
	lowest := rule{binding: true, allowed: pool.Spans{r.nodePorts}, choices: []pool.Choice{{Span: r.nodePorts, Pick: pool.Lowest}}}
	allocations := []allocation{
		{allocationRequest: allocationRequest{family: pool.Ports}, rule: lowest},
		{allocationRequest: allocationRequest{family: pool.Ports, index: 1}, rule: lowest},
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	if err := r.reserveAll(t.Context(), service, allocations); !apierrors.IsForbidden(err) {
		t.Errorf("got %v; want the refusal of the second reservation", err)
	}
}

func TestADeletedRangeStaysWhateverTheAPIServersClockSays(t *testing.T) {
	for _, serverAhead := range []time.Duration{-20 * time.Second, 20 * time.Second} {
		r := newReplica(t)
		err := r.host.Caches.Cached(kube.ServiceCIDRs().Source).
			Add(&networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{
				Name:              "going",
				UID:               "going",
				Finalizers:        []string{cidrFinalizer},
				DeletionTimestamp: new(metav1.NewTime(r.clock.Now().Add(serverAhead))),
			}})
		if err != nil {
			t.Fatal(err)
		}
		r.waitsFor(t, cidrGrace, func() {
			if _, err := r.reconcileCIDR(t.Context(), "going"); err != nil {
				t.Fatal(err)
			}
		})
	}
}
