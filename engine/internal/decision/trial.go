package decision

import (
	"maps"
	"slices"
	"strings"
)

// Outcome is what a decision comes to, by field, in words for people.
type Outcome map[string]string

// Result is one chain's decision.
type Result struct {
	Outcome Outcome
	Calls   []Record
}

// Trial is one question, decided without a candidate and with it.
type Trial struct {
	Point         string
	Subject       Subject
	Input         JSON
	Before, After Result
	// Call is the candidate's own, and zero if there is none.
	Call Record
}

// Change is a field of an Outcome that differs. Empty means that it has none.
type Change struct {
	Field string `json:"field"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// Changes are sorted by field. If either side is denied or held, that is all they say.
func (t Trial) Changes() (changes []Change) {
	before, after := t.Before.Outcome, t.After.Outcome
	if maps.Equal(before, after) {
		return nil
	}
	state := func(o Outcome) string {
		if o["held"] != "" {
			return "held"
		} else if o["denied"] != "" {
			return "denied: " + o["denied"]
		}
		return "decided"
	}
	if state(before) != state(after) {
		return []Change{{"outcome", state(before), state(after)}}
	}
	for field, old := range before {
		if old != after[field] {
			changes = append(changes, Change{field, old, after[field]})
		}
	}
	for field, now := range after {
		if _, had := before[field]; !had && now != "" {
			changes = append(changes, Change{field, "", now})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Field, b.Field) })
	return changes
}

type trial struct {
	candidate *Module
	report    func(Trial)
}

// Try has every decision reported, beside what it would be with candidate, which
// may be nil. report may be called concurrently. Call it before any decision.
func (s *Set) Try(candidate *Module, report func(Trial)) { s.trial = &trial{candidate, report} }
