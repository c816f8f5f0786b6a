package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/trimtab/trimtab/engine/internal/policy/source"
)

// Point is where a controller asks the modules.
type Point[In, Out any] struct {
	set      *Set
	contract *Contract[In, Out]
}

// Serve declares that this process decides at a point. Modules are loaded only
// for such points, so call it before the registry starts.
func Serve[In, Out any](set *Set, contract *Contract[In, Out]) *Point[In, Out] {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.chains[contract.Point] = set.chainOf(contract.Point)
	return &Point[In, Out]{set: set, contract: contract}
}

// OnChange calls notify after each swap of one of the point's modules.
func (p *Point[In, Out]) OnChange(notify func()) {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.listeners[p.contract.Point] = append(p.set.listeners[p.contract.Point], notify)
}

// Empty reports whether no module serves the point, so that a controller can
// spare itself the input.
func (p *Point[In, Out]) Empty() bool {
	p.set.mu.RLock()
	defer p.set.mu.RUnlock()
	return len(p.set.chains[p.contract.Point]) == 0 && p.set.lacks(p.contract.Point) == nil
}

// Subject is the object that a decision is about.
type Subject struct{ APIVersion, Kind, Namespace, Name, UID string }

// Voice is one module's part in a decision.
type Voice struct {
	Module   string `json:"module"`
	Revision string `json:"revision"`
	Reason   string `json:"reason,omitempty"`
}

func (v Voice) String() string {
	s := v.Module + "@" + source.Short(v.Revision)
	if v.Reason != "" {
		s += " (" + v.Reason + ")"
	}
	return s
}

// Credit ends an Event's message with the modules that decided, if any did.
func Credit(by []Voice) (text string) {
	for i, voice := range by {
		if i == 0 {
			text = ", as decided by " + voice.String()
		} else {
			text += " and " + voice.String()
		}
	}
	return text
}

// Annotation is how an object that is decided once keeps who decided it.
func Annotation(by []Voice) string {
	text, _ := json.Marshal(by) // strings always marshal
	return string(text)
}

// Decision is the modules' merged answer. What Answer leaves unset is for the
// built-in rule to fill.
type Decision[Out any] struct {
	Answer Out
	// Denial is the message of the first module that denied; Answer is then zero.
	Denial string
	// By lists the modules that answered, in the chain's order, or the one that denied.
	By []Voice
	// Skipped means that a module failed under `skip`. Its error may pass, so do
	// not keep the answer for long.
	Skipped bool
}

// ModuleError is a trap, a spent budget, a malformed answer or a guard's refusal.
type ModuleError struct {
	Module, Revision string
	Err              error
}

func (e *ModuleError) Error() string {
	return fmt.Sprintf("module %s@%s: %v", e.Module, source.Short(e.Revision), e.Err)
}

func (e *ModuleError) Unwrap() error { return e.Err }

// Headline is the first line of an error: the cause, without a trace.
func Headline(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// Verdict is what came of asking one module.
type Verdict string

// The verdicts are metric label values, so they stay as they are.
const (
	Answered  Verdict = "answered"
	Abstained Verdict = "abstained"
	Denied    Verdict = "denied"
	Refused   Verdict = "refused" // by a guard
	Failed    Verdict = "failed"
)

// Record describes one call to one module.
type Record struct {
	Point   string
	Subject Subject
	Module  string
	Verdict Verdict
	Took    time.Duration
	// Err and OnError are set when the verdict is Refused or Failed.
	Err     *ModuleError
	OnError source.OnError
}

// Observer is called on the decision path, so it must not block.
type Observer func(Record)

// Decide asks every module on the point, and merges their answers.
//
// guard sees the merged answer each time a module has added to it, so that a
// refusal names the module that caused it. The error is a *ModuleError if a
// module under `hold` failed and none denied; the Observer has been told.
func (p *Point[In, Out]) Decide(ctx context.Context, subject Subject, in *In, guard func(*Out) error) (Decision[Out], error) {
	chain, err := p.set.acquire(p.contract.Point)
	if err != nil {
		return Decision[Out]{}, err
	}
	defer release(chain)

	var merged, denial Decision[Out]
	var held error
	question := &input[In, Out]{contract: p.contract, value: in}
	for _, m := range chain {
		start := time.Now()
		verdict, err := p.ask(ctx, m, question, guard, &merged, &denial)
		if ctx.Err() != nil {
			return Decision[Out]{}, ctx.Err()
		}
		record := Record{Point: p.contract.Point, Subject: subject, Module: m.Name, Verdict: verdict, Took: time.Since(start)}
		if err != nil {
			record.Err, record.OnError = &ModuleError{Module: m.Name, Revision: m.Revision, Err: err}, m.options.OnError
			if held == nil && record.OnError == source.Hold {
				held = record.Err
			}
			merged.Skipped = true
		}
		p.set.observer(record)
	}
	switch {
	case denial.Denial != "":
		return denial, nil
	case held != nil:
		return Decision[Out]{}, held
	}
	return merged, nil
}

// ask puts one module's answer into merged or denial, or on an error into neither.
func (p *Point[In, Out]) ask(ctx context.Context, m *Module, in *input[In, Out], guard func(*Out) error, merged, denial *Decision[Out]) (Verdict, error) {
	text, err := m.program.Decide(ctx, in)
	if err != nil {
		return Failed, err
	}
	if text == "null" || text == "{}" {
		return Abstained, nil
	}
	answer, err := p.contract.parseAnswer(text)
	if err != nil {
		return Failed, err
	}
	if hasEmpty := strings.Contains(text, "{}") || strings.Contains(text, "[]"); hasEmpty && p.contract.format(answer, true) == "{}" {
		return Abstained, nil
	}
	deny, reason := p.contract.Verdict(&answer)
	voice := Voice{Module: m.Name, Revision: m.Revision, Reason: *reason}
	if deny != nil {
		if denial.Denial == "" {
			*denial = Decision[Out]{Denial: *deny, By: []Voice{voice}}
		}
		return Denied, nil
	}
	answer = p.contract.Merge(merged.Answer, answer)
	if err := guard(&answer); err != nil {
		return Refused, fmt.Errorf("answer refused: %w", err)
	}
	merged.Answer, merged.By = answer, append(merged.By, voice)
	return Answered, nil
}
