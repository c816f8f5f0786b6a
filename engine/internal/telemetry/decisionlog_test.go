package telemetry

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

type noInput struct{}

func (noInput) AppendJSON(to []byte) []byte { return append(to, "{}"...) }

func TestTheDecisionLogHoldsNoMoreThanItsLimit(t *testing.T) {
	mebibyte := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		record  decision.Record
		changes []decision.Change
	}{
		"answers": {record: decision.Record{Answer: mebibyte}},
		"errors":  {record: decision.Record{Err: &decision.ModuleError{Err: errors.New(mebibyte)}}},
		"changes": {changes: []decision.Change{{New: mebibyte}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			metrics := prometheus.NewRegistry()
			log, err := OpenDecisionLog(&kube.Host{Config: kube.Config{Clock: clock.RealClock{}, Metrics: metrics}}, "-", writer)
			if err != nil {
				t.Fatal(err)
			}
			defer log.Close()
			c.record.Input = noInput{}
			for round, lines := 1, bufio.NewReader(reader); round <= 2; round++ {
				for range 20 {
					log.add(c.record, c.changes)
					synctest.Wait()
				}
				families, _ := metrics.Gather()
				dropped := int(families[0].GetMetric()[0].GetCounter().GetValue())
				if dropped != 4*round {
					t.Errorf("%s: %d lines were dropped by round %d", name, dropped, round)
				}
				for range 20 - dropped/round {
					_, _ = lines.ReadString('\n')
				}
				synctest.Wait()
			}
		})
	}
}
