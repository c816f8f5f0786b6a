package eviction

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestAZoneThatIsGoneLeavesNoSeries(t *testing.T) {
	const replace = true
	m := newMetrics(prometheus.NewRegistry(), replace)
	m.countTainted("gone")
	m.showZones(&zoneRates{}, Options{})
	if m.tainted.DeleteLabelValues("gone") {
		t.Error("the zone is still a label")
	}
}
