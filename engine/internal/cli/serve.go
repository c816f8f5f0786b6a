package cli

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
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/registry"
	"github.com/trimtab/trimtab/engine/internal/storage"
)

type metricsRegistry interface {
	prometheus.Registerer
	prometheus.Gatherer
}

// serve wires the engine together, and runs it until ctx ends.
func serve(ctx context.Context, o *runOptions, log *slog.Logger, metrics metricsRegistry, stdout io.Writer) (err error) {
	defer func() {
		if ctx.Err() != nil {
			log.Info("stopped")
			err = nil
		}
	}()
	klog.SetSlogLogger(log) // client-go has no other way to be told
	config, err := o.cluster.config()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = o.qps, o.burst
	log.Info("starting", "version", buildVersion(), "server", config.Host, "namespace", o.cluster.namespace)

	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var serving atomic.Pointer[registry.Registry]
	var connected atomic.Pointer[loop.Host]
	stopProbes, err := listen(o, metrics, log, func() error {
		if modules := serving.Load(); modules != nil {
			return modules.Ready()
		}
		if host := connected.Load(); host != nil && host.Forbidden() != nil {
			return fmt.Errorf("the engine lacks the right to list and watch %s", strings.Join(host.Forbidden(), ", "))
		}
		return errors.New("connecting to the backends and filling the caches")
	})
	if err != nil {
		return err
	}
	defer stopProbes()

	var backends *storage.Backends
	instance := o.storage.NodeName
	if slices.Contains(o.controllers, storageName) {
		if backends, err = storage.Open(ctx, *o.storage, log); err != nil {
			return err
		}
		defer backends.Close()
		// Sidecars of different drivers must not wait for one another's Lease.
		instance = strings.Trim(strings.ToLower(backends.FirstDriver())+"."+instance, ".")
	}
	host, err := loop.NewHost(loop.Config{
		REST: config, Log: log, Clock: clock.RealClock{}, Metrics: metrics,
		Namespace: o.cluster.namespace.String(), Instance: cmp.Or(o.instance, instance, "default"),
	})
	if err != nil {
		return err
	}
	defer host.Close()
	connected.Store(host)
	if _, err := host.ServerVersion(); err != nil {
		return err
	}
	loader, err := o.limits.loader(ctx)
	if err != nil {
		return err
	}
	defer loader.Close()
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "trimtab_wasm_memory_bytes", Help: "The memory of all Wasm instances."},
		func() float64 { return float64(loader.WasmMemory()) })
	decisions, err := openDecisionLog(host, o.decisionLog, stdout)
	if err != nil {
		return err
	}
	defer decisions.close()
	set := observedSet(host, decisions)
	defer set.Close()

	work, err := assemble(ctx, parts{runOptions: o, host: host, set: set, backends: backends})
	if err != nil {
		return err
	}
	defer work.close()
	modules, err := registry.New(host, loader, set, howToServe())
	if err != nil {
		return err
	}
	settings := o.shapingSettings()
	settings[instanceSetting] = host.Instance
	if backends != nil {
		settings[provisionersSetting] = strings.Join(backends.Provisioners(), ",")
	}
	modules.Tell(settings)
	return operate(ctx, host, o.election, modules, work, func() { serving.Store(modules) })
}

// operate keeps the caches and the modules going until the controllers have
// stopped, since their last work still needs both.
func operate(ctx context.Context, host *loop.Host, election loop.Election, modules *registry.Registry, work *tasks, synced func()) error {
	support, stopSupport := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSupport()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return modules.Run(support) })
	group.Go(func() error {
		defer stopSupport()
		host.Informers.StartWithContext(support)
		if err := host.Informers.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
			return fmt.Errorf("fill the caches: %w", err)
		}
		synced()
		// A replica that lacks a module must not take the lead from one that has it.
		select {
		case <-ctx.Done():
			return nil
		case <-modules.Loaded():
		}
		host.Log.Info("ready", "instance", host.Instance)
		if len(work.leader) == 0 {
			host.Log.Warn("no controller is on, so nothing is decided; see --controllers")
			<-ctx.Done()
			return nil
		}
		return together(append(work.everyReplica, func(ctx context.Context) error { return host.Lead(ctx, election, together(work.leader)) }))(ctx)
	})
	return group.Wait()
}

func listen(o *runOptions, metrics prometheus.Gatherer, log *slog.Logger, ready func() error) (stop func(), err error) {
	if o.metricsAddress == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", o.metricsAddress)
	if err != nil {
		return nil, fmt.Errorf("--metrics-address: %w", err)
	}
	mux := loop.Probes(metrics, ready)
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
