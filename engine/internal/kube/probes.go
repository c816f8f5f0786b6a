package kube

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Probes serves /metrics, /healthz and /readyz. The process is healthy as long
// as it answers: a restart would not help while the API server is down.
func Probes(metrics prometheus.Gatherer, ready func() error) *http.ServeMux {
	answer := func(check func() error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			_, _ = fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", answer(func() error { return nil }))
	// The liveness probe of a csi-provisioner sidecar uses this path.
	mux.Handle("GET /healthz/leader-election", answer(func() error { return nil }))
	mux.Handle("GET /readyz", answer(ready))
	return mux
}
