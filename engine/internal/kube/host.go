// Package kube is what every controller runs on: shared informers, work queues
// with retry, leader election, Events and probes. It contains nothing that is specific to one controller.
package kube

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
)

// Config is what a Host is made from.
type Config struct {
	REST    *rest.Config
	Log     *slog.Logger
	Clock   clock.WithTicker
	Metrics prometheus.Registerer
	// Namespace holds the modules, the Leases and the records of work in progress.
	Namespace string
	// Instance names a deployment; its replicas share one leader.
	Instance string
}

// Host is one process's access to the cluster.
type Host struct {
	Config
	// Client is for the controllers, which share its rate limit.
	Client kubernetes.Interface
	// Control has its own rate limit, so that a busy controller cannot delay a reload or a webhook.
	Control kubernetes.Interface
	// Unfenced is the only client that writes after the leader's Lease may have expired. It is for Leases,
	// and has a rate limit of its own.
	Unfenced  kubernetes.Interface
	Informers informers.SharedInformerFactory
	Events    Recorder

	broadcaster record.EventBroadcaster
	queues      *queueMetrics
	refusals    *refusals
	fence       *fence
	leading     prometheus.Gauge
	running     *prometheus.GaugeVec
}

// This rate limit is enough for a burst of reloads, whatever --kube-api-qps allows the controllers.
const (
	controlQPS   = 100
	controlBurst = 200
)

// NewHost makes no request. The caller closes the Host.
func NewHost(config Config) (*Host, error) {
	refused := newRefusals(config.Metrics)
	config.REST = rest.CopyConfig(config.REST)
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return refusalTransport{refused, next} })
	leases := &fence{clock: config.Clock, deadlines: map[string]time.Time{}}
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return failureCounter{leases, next} })
	unfenced, err := newControlClient(config.REST)
	if err != nil {
		return nil, err
	}
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedTransport{leases, next} })
	client, err := NewClient(config.REST)
	if err != nil {
		return nil, err
	}
	events, err := NewClient(config.REST)
	if err != nil {
		return nil, err
	}
	control, err := newControlClient(config.REST)
	if err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: spamKey}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events.CoreV1().Events("")})
	return &Host{
		Config:      config,
		Client:      client,
		Control:     control,
		Informers:   informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(new(podInterner).trim)),
		Events:      truncatingRecorder{broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "trimtab"})},
		broadcaster: broadcaster,
		refusals:    refused,
		Unfenced:    unfenced,
		fence:       leases,
		leading: promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
			Name:        "leader_election_master_status",
			Help:        "1 on the replica that leads, 0 on the others.",
			ConstLabels: prometheus.Labels{"name": LeaderPrefix + config.Instance},
		}),
		running: promauto.With(config.Metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "trimtab_controller_running", Help: "1 once this replica runs a controller, with its caches full.",
		}, []string{"controller"}),
		queues: newQueueMetrics(config.Metrics),
	}, nil
}

func newControlClient(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(controlQPS, controlBurst)
	return NewClient(config)
}

// NewClient returns a client that speaks protobuf.
func NewClient(config *rest.Config) (kubernetes.Interface, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return kubernetes.NewForConfig(config)
}

// Unlogged returns a context that turns off the libraries' logging. Use it for requests
// that carry secrets, because the libraries print whole responses at a high -v.
func Unlogged(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

// MarkRunning records that a controller has synced its caches and started its work.
func (h *Host) MarkRunning(controller string) {
	h.running.WithLabelValues(controller).Set(1)
	h.Log.Info("running a controller", "controller", controller)
}

// Close waits for the informers, whose context must have ended.
func (h *Host) Close() {
	h.Informers.Shutdown()
	h.broadcaster.Shutdown()
}
