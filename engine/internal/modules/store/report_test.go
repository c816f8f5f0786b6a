package store

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

// largestReport has the longest names and messages, and they do not compress.
func largestReport(modules int) status.Report {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(alphabet string, length int) string {
		out := make([]byte, length)
		for i := range out {
			out[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(out)
	}
	const hex, letters = "0123456789abcdef", "0123456789abcdefghijklmnopqrstuvwxyz"
	const prose = letters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ <>&\"\\\x01"
	count := func() int64 { return random.Int64N(1e12) }
	report := status.Report{Version: formatVersion, Points: []string{"p"}, Candidate: true, Modules: map[string]status.ModuleReport{}}
	for range modules {
		report.Modules[text(letters, 253)] = status.ModuleReport{
			Fingerprint: text(letters, 63) + "/" + text(hex, 64),
			Observed:    text(hex, 64),
			Active:      text(hex, 64),
			Error:       text(prose, 1030),
			Warning:     text(prose, 512),
			Shadow:      &decision.Tally{Compared: count(), Differed: count(), Failed: count(), Dropped: count()},
		}
	}
	return report
}

func TestALeaseNeverOverflows(t *testing.T) {
	for _, modules := range []int{1000, 2000} {
		report := largestReport(modules)
		lease := NewLease("replica", report, time.Now())
		if err := validation.ValidateAnnotationsSize(lease.Annotations); err != nil {
			t.Fatalf("%d modules: %v", modules, err)
		}
		read := NewReplica(lease).Report
		if len(read.Modules) < 1000 {
			t.Fatalf("%d of %d modules are left", len(read.Modules), modules)
		}
		if modules > 1000 {
			continue
		}
		for name, line := range report.Modules {
			module := status.Module{Name: name, Point: "p", Fingerprint: line.Fingerprint}
			sum, known := status.Sum(module, []status.Report{read}, status.Points{Check: func(string) error { return nil }})
			if !known || sum.State != status.Failed || sum.Observed != line.Observed || sum.Active != line.Active {
				t.Fatalf("%+v is summed up as %+v", line, sum)
			}
		}
	}
}

// An earlier engine decodes the annotation straight into a Report.
func TestAnEarlierEngineReadsAsMuchOfALeaseAsItCouldWrite(t *testing.T) {
	for modules, fits := range map[int]bool{50: true, 200: false} {
		want := largestReport(modules)
		var got status.Report
		if err := json.Unmarshal([]byte(NewLease("replica", want, time.Now()).Annotations[reportAnnotation]), &got); err != nil {
			t.Fatal(err)
		}
		if !fits {
			clear(want.Modules)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%d modules: %s", modules, diff)
		}
	}
}
