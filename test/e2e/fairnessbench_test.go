package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// BenchmarkQuietTenant times one namespace's creates alone, and while another keeps 200 in flight on which a module takes 150 ms.
// In the case quick, the module is slow only for the noisy namespace. In the case slow, it is as slow for both.
func BenchmarkQuietTenant(b *testing.B) {
	for _, c := range webhookCases() {
		for _, prefix := range []string{"quick", "slow"} {
			b.Run(c.webhook+"/"+prefix, func(b *testing.B) { benchmarkQuietTenant(b, c, prefix) })
		}
	}
}

func benchmarkQuietTenant(b *testing.B, c webhookCase, prefix string) {
	noisy := ownWorld(b, dualStack)
	quiet := newWorldOn(b, noisy.cluster)
	e := c.setUp(noisy, quiet)
	var names atomic.Int64
	// timeCreates returns milliseconds. The pauses spread the creates over the noisy clients' retries.
	timeCreates := func(count int) (took []float64) {
		for range count {
			time.Sleep(200 * time.Millisecond)
			start := time.Now()
			quiet.must(c.create(b.Context(), quiet, fmt.Sprint(prefix, "-", names.Add(1))))
			took = append(took, time.Since(start).Seconds()*1000)
		}
		return took
	}
	median := func(took []float64) float64 { return slices.Sorted(slices.Values(took))[len(took)/2] }

	var alone, beside []float64
	var admitted atomic.Int64
	var flooded time.Duration
	for b.Loop() {
		alone = append(alone, timeCreates(20)...)

		start := time.Now()
		ctx, stop := context.WithCancel(b.Context())
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				for ctx.Err() == nil {
					if c.create(ctx, noisy, fmt.Sprint("slow-", names.Add(1))) == nil {
						admitted.Add(1)
					}
				}
			})
		}
		beside = append(beside, timeCreates(40)...)
		stop()
		callers.Wait()
		flooded += time.Since(start)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(alone), "alone-ms")
	b.ReportMetric(median(beside), "beside-ms")
	b.ReportMetric(slices.Max(beside), "worst-ms")
	b.ReportMetric(median(beside)/median(alone), "beside/alone")
	b.ReportMetric(float64(admitted.Load())/flooded.Seconds(), "noisy-admitted/s")
	b.ReportMetric(e.value(c.metric("throttled"))/flooded.Seconds(), "noisy-429/s")
}
