package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/trimtab/trimtab/engine/internal/controllers/storage"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Metrics is a Prometheus registry.
type Metrics interface {
	prometheus.Registerer
	prometheus.Gatherer
}

// Config holds the settings and dependencies of Serve.
type Config struct {
	Options *Options
	REST    *rest.Config
	// Namespace is where the modules are.
	Namespace string
	NewLoader func() (*decision.Loader, error)
	Log       *slog.Logger
	Metrics   Metrics
	// Stdout receives the decision log when --decision-log is "-".
	Stdout io.Writer
}

// Serve runs the engine until ctx ends.
func Serve(ctx context.Context, config Config) (err error) {
	o, log, metrics := config.Options, config.Log, config.Metrics
	defer func() {
		if ctx.Err() != nil {
			log.Info("stopped")
			err = nil
		}
	}()
	klog.SetSlogLogger(log) // client-go logs only through klog's global logger

	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	p := &process{Config: config}
	stopProbes, err := listen(o, metrics, log, p.ready)
	if err != nil {
		return err
	}
	defer stopProbes()

	p.instance = o.storage().NodeName
	if o.runs(storage.Name) {
		if p.backends, err = storage.Open(ctx, o.storage().Options, log); err != nil {
			return err
		}
		defer p.backends.Close()
		o.storage().Backends = p.backends
		// Sidecars of different drivers must not wait for one another's Lease.
		p.instance = strings.Trim(strings.ToLower(p.backends.FirstDriver())+"."+p.instance, ".")
	}
	p.instance = cmp.Or(o.instance, p.instance, "default")

	promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
		Name:        "trimtab_engine_info",
		Help:        "Always 1. The label is NAMESPACE/INSTANCE, which tells one deployment from another.",
		ConstLabels: prometheus.Labels{"engine": config.Namespace + "/" + p.instance},
	}).Set(1)
	if p.loader, err = config.NewLoader(); err != nil {
		return err
	}
	defer p.loader.Close()
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "trimtab_wasm_memory_bytes", Help: "The memory of all Wasm instances."},
		func() float64 { return float64(p.loader.WasmMemory()) })

	for {
		err := p.run(ctx)
		if !errors.Is(err, kube.ErrRestart) || ctx.Err() != nil {
			return err
		}
		log.Warn("dropping the caches and the controllers", "why", err)
	}
}

// listen serves the metrics and the health probes on --metrics-address. The caller calls stop.
func listen(o *Options, metrics prometheus.Gatherer, log *slog.Logger, ready func() error) (stop func(), err error) {
	if o.metricsAddress == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", o.metricsAddress)
	if err != nil {
		return nil, fmt.Errorf("--metrics-address: %w", err)
	}
	mux := kube.Probes(metrics, ready)
	if o.profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == o.metricsPath {
			r.URL.Path = "/metrics"
		}
		mux.ServeHTTP(w, r)
	})}
	log.Info("serving metrics and probes", "address", listener.Addr().String())
	go func() { _ = server.Serve(listener) }() // it ends only when stopped
	return func() { _ = server.Close() }, nil
}
