package cli

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
)

type noInput struct{}

func (noInput) AppendJSON(to []byte) []byte { return append(to, "{}"...) }

func TestTheDecisionLogHoldsNoMoreThanItsLimit(t *testing.T) {
	mebibyte := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		record  policy.Record
		changes []policy.Change
	}{
		"answers": {record: policy.Record{Answer: mebibyte}},
		"errors":  {record: policy.Record{Err: &policy.ModuleError{Err: errors.New(mebibyte)}}},
		"changes": {changes: []policy.Change{{New: mebibyte}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			metrics := prometheus.NewRegistry()
			log, err := openDecisionLog(&loop.Host{Config: loop.Config{Clock: clock.RealClock{}, Metrics: metrics}}, "-", writer)
			if err != nil {
				t.Fatal(err)
			}
			defer log.close()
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
