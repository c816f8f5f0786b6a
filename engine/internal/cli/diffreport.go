package cli

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/trimtab/trimtab/engine/internal/decision"
)

// repositoryDiff is the preview of a workspace.
type repositoryDiff struct {
	Modules []moduleDiff `json:"modules"`
	// Points has those at which a module changes.
	Points []*pointDiff `json:"points"`
}

// These are the values of moduleDiff.Change.
const (
	added     = "added"
	changed   = "changed"
	unchanged = "unchanged"
	removed   = "removed"
)

// moduleDiff compares a module with the one that serves under its name.
type moduleDiff struct {
	Module   string `json:"module"`
	Point    string `json:"point"`
	Change   string `json:"change"`
	Revision string `json:"revision"`
	// Replaces is the module that this one would replace, as NAME@REVISION, or empty.
	Replaces string `json:"replaces"`
	// Options are those of module.yaml that change how the module's answers and errors count.
	Options []decision.Change `json:"options,omitempty"`
	// FailedTest is the failure of one of the module's tests, for which the engine would refuse to load it.
	FailedTest string `json:"failedTest,omitempty"`
}

// diffReport is the preview of one module's folder.
type diffReport struct {
	Module   string `json:"module"`
	Revision string `json:"revision"`
	Replaces string `json:"replaces"`
	// Beside are the point's other modules.
	Beside     []string          `json:"beside"`
	Options    []decision.Change `json:"options,omitempty"`
	FailedTest string            `json:"failedTest,omitempty"`
	*pointDiff
}

// pointDiff has the decisions at one point that would differ.
type pointDiff struct {
	Point string `json:"point"`
	// DecidedOnce means that both sides are what the object would get if it were made today.
	DecidedOnce bool         `json:"decidedOnce"`
	Totals      diffTotals   `json:"totals"`
	Differences []difference `json:"differences"`
	Skipped     []skipped    `json:"skipped"`

	mu sync.Mutex
	// objects records, for each object that was decided, whether any of its decisions differs.
	objects map[decision.Subject]bool
}

type diffTotals struct {
	Objects   int `json:"objects"`
	Differing int `json:"differing"`
	Decisions int `json:"decisions"`
	// Refused and Failed count the errors that the change would bring.
	Refused int `json:"refused"`
	Failed  int `json:"failed"`
}

type difference struct {
	Object  decision.Subject  `json:"object"`
	Changes []decision.Change `json:"changes"`
	Errors  []newError        `json:"errors,omitempty"`
}

type newError struct {
	Module  string           `json:"module"`
	Verdict decision.Verdict `json:"verdict"`
	Message string           `json:"message"`
}

// differs reports whether a reviewer has anything to look at.
func (r repositoryDiff) differs() bool {
	return slices.ContainsFunc(r.Modules, func(m moduleDiff) bool { return m.FailedTest != "" || m.Options != nil }) ||
		slices.ContainsFunc(r.Points, func(p *pointDiff) bool { return len(p.Differences) > 0 })
}

func bySubject(a, b decision.Subject) int {
	return cmp.Or(
		strings.Compare(a.Kind, b.Kind),
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
		strings.Compare(a.Detail, b.Detail),
	)
}

func (r *pointDiff) add(t decision.Trial) {
	d := difference{Object: t.Subject, Changes: append([]decision.Change{}, t.Changes()...)}
	for _, call := range t.After.Calls {
		// Count only new errors. They may be another module's: a guard can refuse its answer once it is merged with the candidate's.
		sameFailure := func(old decision.Record) bool { return old.Err != nil && old.Revision == call.Revision }
		if call.Err != nil && !slices.ContainsFunc(t.Before.Calls, sameFailure) {
			d.Errors = append(d.Errors, newError{call.Module, call.Verdict, decision.Headline(call.Err.Err)})
		}
	}
	object := t.Subject
	object.Detail = ""
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(d.Changes) > 0 && !r.objects[object] {
		r.Totals.Differing++
	}
	r.objects[object] = r.objects[object] || len(d.Changes) > 0
	r.Totals.Objects = len(r.objects)
	r.Totals.Decisions++
	for _, e := range d.Errors {
		if e.Verdict == decision.Refused {
			r.Totals.Refused++
		} else {
			r.Totals.Failed++
		}
	}
	if len(d.Changes)+len(d.Errors) > 0 {
		r.Differences = append(r.Differences, d)
	}
}
