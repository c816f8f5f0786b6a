package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// ObservedSet returns a Set whose calls reach the metrics, the Events and the logs.
func ObservedSet(host *kube.Host, decisions *DecisionLog) *decision.Set {
	metrics := newCallMetrics(host.Metrics)
	set := decision.NewSet(func(r decision.Record) {
		metrics.count(r)
		reportError(host, r)
		decisions.add(r, nil)
	})
	set.OnStarted(metrics.start)
	set.OnRetired(metrics.forget)
	set.OnComparison(func(t decision.Trial) {
		changes := t.Changes()
		decisions.add(t.Call, changes)
		about := []any{"module", t.Call.Module, "object", t.Subject.String(), "under", t.Subject.Detail}
		if t.Call.Err != nil {
			about = append(about, "error", decision.Headline(t.Call.Err.Err))
		}
		if changes != nil {
			host.Log.Info("a shadow would decide differently", append(about, "changes", changes[:min(len(changes), 10)])...)
		} else if t.Call.Err != nil {
			host.Log.Info("a shadow failed", about...)
		}
	})
	host.Metrics.MustRegister(tallies{set, prometheus.NewDesc("trimtab_shadow_decisions_total",
		"Questions for a shadow's revision, by result: compared, and of those differed and failed; or dropped.",
		[]string{"module", "result"}, nil)})
	return set
}

// tallies is a collector that reads the Set at each scrape, so that a deleted shadow's series disappear.
type tallies struct {
	set  *decision.Set
	desc *prometheus.Desc
}

func (t tallies) Describe(out chan<- *prometheus.Desc) { out <- t.desc }

func (t tallies) Collect(out chan<- prometheus.Metric) {
	for name, tally := range t.set.Tallies() {
		for result, count := range map[string]int64{
			"compared": tally.Compared,
			"differed": tally.Differed,
			"failed":   tally.Failed,
			"dropped":  tally.Dropped,
		} {
			out <- prometheus.MustNewConstMetric(t.desc, prometheus.CounterValue, float64(count), name, result)
		}
	}
}

// reportError makes an Event of a call that failed.
func reportError(host *kube.Host, r decision.Record) {
	if r.Err == nil {
		return
	}
	if r.OnError == artifact.Skip {
		// Only a skipped error is logged here. With onError: hold, the controller's queue logs it.
		host.Log.Warn("skipping a module", "namespace", r.Subject.Namespace, "name", r.Subject.Name, "error", r.Err)
	}
	subject := &corev1.ObjectReference{
		APIVersion: r.Subject.APIVersion,
		Kind:       r.Subject.Kind,
		Namespace:  r.Subject.Namespace,
		Name:       r.Subject.Name,
		UID:        types.UID(r.Subject.UID),
	}
	host.Events.Eventf(subject, corev1.EventTypeWarning, "ModuleFailed", "%s; %s", decision.Headline(r.Err), consequence(r))
}

// consequence says what a module's error did to the object.
func consequence(r decision.Record) string {
	switch {
	case r.Reused:
		return "its last answer stands"
	case r.OnError == artifact.Skip:
		return "going on without this module"
	case r.Admission != "":
		return "the " + r.Admission + " was refused"
	}
	return "the object is left as it is, and tried again"
}
