package kube

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestMinor is the first Kubernetes whose controllers the built-in rules follow.
const oldestMinor = 34

// ServerVersion returns the API server's version, or the version that it emulates. A version that is too old is an error.
func (h *Host) ServerVersion() (*version.Version, error) {
	info, err := h.Control.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask for the API server's version: %w", err)
	}
	text := info.GitVersion
	if info.EmulationMinor != "" {
		text = info.EmulationMajor + "." + info.EmulationMinor
	}
	v, err := version.ParseGeneric(text)
	if err == nil && v.LessThan(version.MajorMinor(1, oldestMinor)) {
		err = fmt.Errorf("the API server is Kubernetes %s, and the engine needs 1.%d or later; upgrade the cluster first", v, oldestMinor)
	}
	return v, err
}

// refusals records the lists that the API server forbids. An informer only logs those, and waits.
type refusals struct {
	count *prometheus.CounterVec

	mu        sync.Mutex
	resources map[string]struct{}
}

func newRefusals(metrics prometheus.Registerer) *refusals {
	return &refusals{resources: map[string]struct{}{}, count: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "trimtab_forbidden_reads_total", Help: "Lists and watches that the engine lacked the right to.",
	}, []string{"resource"})}
}

// refusalTransport records in refusals whether each list or watch was forbidden.
type refusalTransport struct {
	*refusals
	next http.RoundTripper
}

func (n refusalTransport) WrappedRoundTripper() http.RoundTripper { return n.next }

func (n refusalTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(r)
	if err != nil || r.Method != http.MethodGet {
		return response, err
	}
	isListOrWatch := strings.Contains(r.URL.RawQuery, "watch=") || strings.Contains(r.URL.RawQuery, "limit=")
	if !isListOrWatch {
		return response, nil
	}
	resource := path.Base(r.URL.Path)
	if _, rest, grouped := strings.Cut(r.URL.Path, "/apis/"); grouped {
		group, _, _ := strings.Cut(rest, "/")
		resource += "." + group
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.resources, resource)
	if response.StatusCode == http.StatusForbidden {
		n.resources[resource] = struct{}{}
		n.count.WithLabelValues(resource).Inc()
	}
	return response, nil
}

// Forbidden names the resources whose last list or watch was forbidden.
func (h *Host) Forbidden() []string {
	h.refusals.mu.Lock()
	defer h.refusals.mu.Unlock()
	return slices.Sorted(maps.Keys(h.refusals.resources))
}
