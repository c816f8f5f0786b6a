package decision_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// member is a module with a constant answer. It is Wasm if its name begins with w.
type member struct{ name, options, answer string }

// trap is the answer of a Wasm member that has none.
const trap = "trap"

func (m member) load(t *testing.T, loader *decision.Loader) *decision.Module {
	file, code := "p.rego", header+"answer := "+m.answer
	if m.answer == trap {
		file, code = "p.wasm", wasmOf(wasmtest.Guest{Decide: wasmtest.Unreachable})
	} else if m.name[0] == 'w' {
		file, code = "p.wasm", wasmOf(wasmtest.Guest{Answer: m.answer})
	}
	return load(t, loader, m.name, sourceOf(t, file, code, "module.yaml", m.options))
}

func refuseSmall(a *answer) error {
	if a.CapacityBytes != nil && *a.CapacityBytes < 10 {
		return errors.New("too small")
	}
	return nil
}

func TestSeveralModules(t *testing.T) {
	const skip = "onError: skip"
	for _, c := range []struct {
		name     string
		members  []member
		want     string
		verdicts string
	}{
		{"none", nil, `{} by []`, ""},
		{"all abstain", []member{{"a", "", "null"}, {"b", "", "{} if false"}, {"w", "", "{}"}},
			`{} by []`, "a abstained, b abstained, w abstained"},
		{"an empty map abstains", []member{{"a", "", `{"parameters": {}, "removeParameters": []}`}}, `{} by []`, "a abstained"},
		{
			"each field and key comes from the first that sets it",
			[]member{
				{
					"b",
					"",
					`{"fsType": "b", "capacityBytes": 20, "parameters": {"x": "b", "y": "b", "z": "b"}, ` +
						`"mountOptions": ["b"], "removeParameters": ["q", "r"]}`,
				},
				{"a", "", `{"capacityBytes": 10, "parameters": {"x": "a", "y": "a"}}`},
				{"w", "priority: 1", `{"parameters": {"x": "w"}, "mountOptions": [], "removeParameters": ["q"]}`},
			},
			`{"removeParameters":["q","r"],"parameters":{"x":"w","y":"a","z":"b"},"capacityBytes":10,"mountOptions":[],"fsType":"b"} by [w a b]`,
			"w answered, a answered, b answered",
		},
		{
			"any denial wins, and the first is shown",
			[]member{{"a", "priority: 9", `{"fsType": "a"}`}, {"b", "", `{"deny": "b says no"}`}, {"w", "", `{"deny": "w says no"}`}},
			`denied: b says no by [b]`, "a answered, b denied, w denied",
		},
		{"hold is the default here", []member{{"a", "", `{"fsType": "a"}`}, {"w", "", trap}}, "held by w", "a answered, w failed"},
		{"skip abstains", []member{{"a", "", `{"fsType": "a"}`}, {"w", skip, trap}}, `{"fsType":"a"} by [a]`, "a answered, w failed"},
		{"a denial needs no retry", []member{{"a", "", `{"error": "no idea"}`}, {"b", "", `{"deny": "no"}`}},
			`denied: no by [b]`, "a failed, b denied"},
		{"a malformed answer is skipped whole", []member{{"w", skip, `{"fsType": "w", "zones": 1}`}}, `{} by []`, "w failed"},
		{"a guard's refusal holds", []member{{"a", "", `{"fsType": "a"}`}, {"b", "", `{"capacityBytes": 1}`}},
			"held by b", "a answered, b refused"},
		{
			"a refused answer leaves no trace",
			[]member{
				{"a", "", `{"parameters": {"x": "a"}}`},
				{"b", skip, `{"capacityBytes": 1, "parameters": {"y": "b"}}`},
				{"c", "", `{"capacityBytes": 30}`},
			},
			`{"parameters":{"x":"a"},"capacityBytes":30} by [a c]`, "a answered, b refused, c answered",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			loader := newLoader(t, patient)
			var verdicts []string
			chain := newChain(t, func(r decision.Record) {
				verdicts = append(verdicts, r.Module+" "+string(r.Verdict))
				if failed := r.Verdict == decision.Failed || r.Verdict == decision.Refused; failed != (r.Err != nil) || r.Subject.Name != "data" {
					t.Errorf("got the record %+v", r)
				}
			})
			for _, m := range c.members {
				chain.Swap(m.name, m.load(t, loader))
			}
			got := outcome(chain.Decide(t.Context(), question("data", goldClaim(), refuseSmall)))
			if told := strings.Join(verdicts, ", "); got != c.want || told != c.verdicts {
				t.Errorf("got  %s; %s\nwant %s; %s", got, told, c.want, c.verdicts)
			}
		})
	}
}

func outcome(d decision.Decision[answer], err error) string {
	if held, ok := errors.AsType[*decision.ModuleError](err); ok {
		return "held by " + held.Module
	} else if err != nil {
		return err.Error()
	}
	var by []string
	for _, contributor := range d.By {
		by = append(by, contributor.Module)
	}
	if d.Denial != "" {
		return fmt.Sprint("denied: ", d.Denial, " by ", by)
	}
	return fmt.Sprintf("%s by %s", points.StorageProvision().AppendAnswer(nil, d.Answer), by)
}

func TestShuttingDownIsNoModulesFault(t *testing.T) {
	loader := newLoader(t, patient)
	c := newChain(t, func(r decision.Record) { t.Errorf("got the record %+v", r) })
	c.Swap("w", member{"w", "onError: skip", "{}"}.load(t, loader))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := outcome(c.Decide(ctx, question("", goldClaim(), unguarded))); got != context.Canceled.Error() {
		t.Errorf("got %s", got)
	}
}

func TestListenersSeeEachSwap(t *testing.T) {
	loader := newLoader(t, patient)
	c := newChain(t, unobserved)
	var seen []string
	c.OnChange(func() { seen = append(seen, outcome(c.ask(t, goldClaim()))) })
	c.Swap("a", member{"a", "", `{"fsType": "1"}`}.load(t, loader))
	c.Swap("a", member{"a", "", `{"backend": "2"}`}.load(t, loader))
	c.Swap("a", nil)
	c.Swap("never loaded", nil)
	if want := []string{`{"fsType":"1"} by [a]`, `{"backend":"2"} by [a]`, `{} by []`}; !slices.Equal(seen, want) {
		t.Errorf("got %q", seen)
	}
}

func TestACallInFlightEndsOnItsOwnRevisions(t *testing.T) {
	loader := newLoader(t, patient)
	c := newChain(t, unobserved)
	c.Swap("a", member{"a", "", `{"fsType": "a"}`}.load(t, loader))
	c.Swap("w", member{"w", "", `{"backend": "old"}`}.load(t, loader))
	// The guard runs between the two modules.
	got := outcome(c.Decide(t.Context(), question("", goldClaim(), func(*answer) error {
		c.Swap("w", member{"w", "", `{"backend": "new"}`}.load(t, loader))
		return nil
	})))
	if want := `{"fsType":"a","backend":"old"} by [a w]`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAModuleThatSetsAFieldIsCredited(t *testing.T) {
	loader := newLoader(t, patient)
	c := newChain(t, unobserved)
	c.Swap("a", member{"a", "priority: 1", `{"fsType": "a"}`}.load(t, loader))
	c.Swap("b", member{"b", "", `{"fsType": "b", "reason": "lost"}`}.load(t, loader))
	c.Swap("c", member{"c", "", `{"reason": "sets nothing"}`}.load(t, loader))
	if got := outcome(c.ask(t, goldClaim())); got != `{"fsType":"a"} by [a]` {
		t.Errorf("got %s", got)
	}
}

func TestAModulesTextIsCut(t *testing.T) {
	loader := newLoader(t, patient)
	in := goldClaim()
	in.Claim.Annotations["long"] = strings.Repeat("<", 44_000)
	for _, field := range []string{"reason", "deny", "error"} {
		c := newChain(t, unobserved)
		c.Swap("a", member{"a", "", `{"fsType": "a", "` + field + `": input.claim.annotations.long}`}.load(t, loader))
		decided, err := c.ask(t, in)
		if text := fmt.Sprint(decided, err); len(text) > 10_000 || !strings.Contains(text, "<<<") {
			t.Errorf("%s: the decision has %d bytes", field, len(text))
		}
	}
}

func TestAnUnloadedModuleStopsOnlyAPointThatRequiresAll(t *testing.T) {
	c := newChain(t, unobserved)
	c.SetUnloaded("m", "storage.provision")
	if _, err := c.ask(t, goldClaim()); err != nil || !c.Empty() {
		t.Errorf("got %v", err)
	}
	c.RequireAllModules()
	if _, err := c.ask(t, goldClaim()); !errors.As(err, new(*decision.UnloadedError)) || c.Empty() {
		t.Errorf("got %v", err)
	}
	told, before := false, c.Generation()
	c.OnChange(func() { told = true })
	c.SetUnloaded("m", "")
	if _, err := c.ask(t, goldClaim()); err != nil || !told || c.Generation() == before {
		t.Errorf("got %v; the listener was told: %t", err, told)
	}
}

func TestARevisionThatHasServedIsNotCheckedAgain(t *testing.T) {
	loader := newLoader(t, patient)
	for rules, options := range map[string]string{
		`answer := {"fsType": "a"} if not input.claim.lables`: "",
		`answer := {"fsType": "a"} if not data.nothing`:       "",
		`answer := {"fsType": "a"}`:                           "settings:\n  size:1",
	} {
		req := request("m", sourceOf(t, "p.rego", header+rules, "module.yaml", options))
		if _, err := loader.Load(t.Context(), req); err == nil {
			t.Fatalf("a new text loads: %s", rules)
		}
		req.Served = true
		m, err := loader.Load(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		c := newChain(t, unobserved)
		c.Swap("m", m)
		if got := outcome(c.ask(t, goldClaim())); got != `{"fsType":"a"} by [m]` {
			t.Errorf("got %s", got)
		}
	}
}
