package hold

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

func TestOnlyAnAnswerOrTheDeadlineEndsAHold(t *testing.T) {
	type answer = sdk.GarbageCollectAnswer
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	in := func(hours int) time.Time { return now.Add(time.Duration(hours) * time.Hour) }
	// said gives each module's delay in hours, in the chain's order. A negative one abstains.
	said := func(modules string, hours ...int64) (decided decision.Decision[answer]) {
		for i, module := range strings.Fields(modules) {
			var own answer
			if hours[i] >= 0 {
				own.AfterSeconds = new(hours[i] * 3600)
			}
			if decided.Answer.AfterSeconds == nil {
				decided.Answer = own
			}
			decided.Answers = append(decided.Answers, decision.ModuleAnswer[answer]{Module: module, Answer: own})
		}
		return decided
	}
	nobody, skipped := said(""), said("b", -1)
	skipped.Skipped = true
	failed, unloaded := &decision.ModuleError{Module: "a", Err: errors.New("trap")}, &decision.UnloadedError{Module: "a"}
	held, silent := Hold{Module: "a", Until: in(5)}, Hold{Module: "a", Until: in(5), Silent: true}
	endless, neverLoaded := Hold{Module: "a"}, Hold{Module: "a", Unloaded: true}

	for _, c := range []struct {
		name    string
		stored  []Hold
		decided decision.Decision[answer]
		err     error
		want    []Hold
	}{
		{"no module, no hold", nil, nobody, nil, nil},
		{"the first module with a delay holds", nil, said("b a c", -1, 5, 9), nil, []Hold{held}},
		{"an edit moves the deadline", []Hold{held}, said("a", 1), nil, []Hold{{Module: "a", Until: in(1)}}},
		{"an edit that abstains ends it", []Hold{held}, said("a", -1), nil, nil},
		{"a module of higher priority ends it, while its own answers", []Hold{held}, said("b a", 0, 5), nil, nil},
		{"its module is deleted", []Hold{held}, nobody, nil, []Hold{silent}},
		{"its module is skipped", []Hold{held}, skipped, nil, []Hold{silent}},
		{"another module cannot shorten it", []Hold{held}, said("b", 1), nil, []Hold{silent, {Module: "b", Until: in(1)}}},
		{"its module is back", []Hold{silent}, said("a", 5), nil, []Hold{held}},
		{"its deadline has come", []Hold{{Module: "a", Until: now, Silent: true}}, nobody, nil, nil},
		{"its module fails", []Hold{held}, nobody, failed, []Hold{silent}},
		{"its module fails past the deadline", []Hold{{Module: "a", Until: now}}, nobody, failed, []Hold{endless}},
		{"a failing module is deleted", []Hold{endless}, nobody, nil, []Hold{{Module: "a", Until: in(24), Silent: true}}},
		{"a module never loaded", nil, nobody, unloaded, []Hold{neverLoaded}},
		{"a module that never loaded is deleted", []Hold{neverLoaded}, nobody, nil, nil},
		{"a module loads, and then fails", []Hold{neverLoaded}, nobody, failed, []Hold{endless}},
		{"an unnamed hold with no module", []Hold{{}}, nobody, nil, []Hold{{Until: in(24), Silent: true}}},
		{"an unnamed hold with a module", []Hold{{}}, said("a", 5), nil, []Hold{held}},
	} {
		outcome, err := OutcomeOf(c.decided, c.err, now, func(a answer) *int64 { return a.AfterSeconds })
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.want, next(c.stored, outcome, now, 24*time.Hour)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}
