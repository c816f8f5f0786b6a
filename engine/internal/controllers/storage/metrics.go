package storage

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics have csi-provisioner's names where it has the same measure.
type metrics struct {
	provisioned, provisionFailed, deleted, deleteFailed *prometheus.CounterVec
	provisionTime, deleteTime, calls                    *prometheus.HistogramVec
	orphans                                             *prometheus.GaugeVec

	// classes keeps a count from bringing back the series of a class that was deleted just after it was looked up.
	classes sync.RWMutex
}

func newMetrics(registry prometheus.Registerer, open *intents) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "trimtab_storage_intents", Help: "Volumes that are decided and not yet finished or undone."},
		func() float64 { return float64(len(open.all())) })
	return &metrics{
		provisioned:     counter("controller_persistentvolumeclaim_provision_total", "Claims that got a volume.", "class", "source"),
		provisionFailed: counter("controller_persistentvolumeclaim_provision_failed_total", "Failed attempts to provision.", "class", "source"),
		deleted:         counter("controller_persistentvolume_delete_total", "Volumes deleted.", "class"),
		deleteFailed:    counter("controller_persistentvolume_delete_failed_total", "Failed attempts to delete a volume.", "class"),
		provisionTime: histogram("controller_persistentvolumeclaim_provision_duration_seconds",
			"Time of an attempt to provision that succeeded.", prometheus.DefBuckets, "class", "source"),
		deleteTime: histogram("controller_persistentvolume_delete_duration_seconds",
			"Time of an attempt to delete that succeeded.", prometheus.DefBuckets, "class"),
		calls: histogram("csi_sidecar_operations_seconds", "Time of a call to a backend.",
			[]float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600}, "driver_name", "method_name", "grpc_status_code"),
		orphans: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "trimtab_storage_orphaned_volumes",
			Help: "Volumes on a backend that no PersistentVolume names.",
		}, []string{"backend"}),
	}
}

// countByClass calls count with the label for a class. A claim can name any class, so one that does not exist is labelled "".
func (c *Controller) countByClass(class string, count func(label string)) {
	c.metrics.classes.RLock()
	defer c.metrics.classes.RUnlock()
	if c.classes.Get(class) == nil {
		class = ""
	}
	count(class)
}

func (c *Controller) countProvisioned(class string, from *origin, took time.Duration) {
	c.countByClass(class, func(label string) {
		c.metrics.provisioned.WithLabelValues(label, sourceLabel(from)).Inc()
		c.metrics.provisionTime.WithLabelValues(label, sourceLabel(from)).Observe(took.Seconds())
	})
}

func (c *Controller) countProvisionFailure(class string, from *origin) {
	c.countByClass(class, func(label string) { c.metrics.provisionFailed.WithLabelValues(label, sourceLabel(from)).Inc() })
}

func (c *Controller) countDeleted(class string, took time.Duration) {
	c.countByClass(class, func(label string) {
		c.metrics.deleted.WithLabelValues(label).Inc()
		c.metrics.deleteTime.WithLabelValues(label).Observe(took.Seconds())
	})
}

func (c *Controller) countDeleteFailure(class string) {
	c.countByClass(class, func(label string) { c.metrics.deleteFailed.WithLabelValues(label).Inc() })
}

// forgetClass removes the series of a class that has left the cache.
func (m *metrics) forgetClass(class string) {
	m.classes.Lock()
	defer m.classes.Unlock()
	for _, series := range []*prometheus.MetricVec{
		m.provisioned.MetricVec, m.provisionFailed.MetricVec, m.provisionTime.MetricVec,
		m.deleted.MetricVec, m.deleteFailed.MetricVec, m.deleteTime.MetricVec,
	} {
		series.DeletePartialMatch(prometheus.Labels{"class": class})
	}
}

func sourceLabel(from *origin) string {
	if from == nil {
		return ""
	}
	return from.Kind
}
