package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/trimtab/trimtab/engine/internal/decision"
)

// callMetrics counts and times the calls to modules.
type callMetrics struct {
	calls *prometheus.CounterVec
	took  *prometheus.HistogramVec
}

func newCallMetrics(registry prometheus.Registerer) callMetrics {
	with := promauto.With(registry)
	return callMetrics{
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "trimtab_decisions_total",
			Help: "Calls to modules, by verdict: answered, abstained, denied, refused (by a guard) or failed.",
		}, []string{"point", "module", "verdict"}),
		took: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "trimtab_decision_duration_seconds",
			Help:    "Time of one call to one module.",
			Buckets: prometheus.ExponentialBuckets(10e-6, 4, 9),
		}, []string{"point", "module"}),
	}
}

// start sets a module's counters to zero. Prometheus sees no increase in a series that first appears with the value 1.
func (m callMetrics) start(point, module string) {
	for _, verdict := range []decision.Verdict{decision.Answered, decision.Abstained, decision.Denied, decision.Refused, decision.Failed} {
		m.calls.WithLabelValues(point, module, string(verdict))
	}
}

func (m callMetrics) count(r decision.Record) {
	m.calls.WithLabelValues(r.Point, r.Module, string(r.Verdict)).Inc()
	m.took.WithLabelValues(r.Point, r.Module).Observe(r.Took.Seconds())
}

// forget removes a module's series.
func (m callMetrics) forget(point, module string) {
	m.calls.DeletePartialMatch(prometheus.Labels{"point": point, "module": module})
	m.took.DeleteLabelValues(point, module)
}
