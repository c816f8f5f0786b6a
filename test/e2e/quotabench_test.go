package e2e

import (
	"slices"
	"testing"
	"time"
)

// BenchmarkQuotaWebhook times a pod's create with no quota, which is also the
// time of one API write, and under a PolicyQuota with a module, in turns.
func BenchmarkQuotaWebhook(b *testing.B) {
	w, plain := quotaWorld(b), newWorld(b)
	w.quotaEngine()
	w.cli(0, "push", checkout+"/policies/spot-discount")
	w.policyQuota("q", "hard: {cpu: 1M, pods: 1M}")
	took := map[*world][]float64{}
	for b.Loop() {
		for _, in := range []*world{plain, w} {
			for range 20 {
				start := time.Now()
				create(in, in.pods(), newPod("", "1"))
				took[in] = append(took[in], time.Since(start).Seconds()*1000)
			}
		}
	}
	median := func(in *world) float64 { return slices.Sorted(slices.Values(took[in]))[len(took[in])/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(plain), "plain-ms")
	b.ReportMetric(median(w), "webhook-ms")
	b.ReportMetric(median(w)/median(plain)-1, "writes-added")
}
