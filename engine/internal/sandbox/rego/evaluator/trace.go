package evaluator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/trimtab/trimtab/engine/internal/truncate"
)

// maxQuoted bounds a value or a line of source in a trace.
const maxQuoted = 160

// RuleTrace is what came of one definition of a rule.
type RuleTrace struct {
	// Place is FILE:LINE.
	Place, Rule string
	// IsUsed is false for a rule that the answer cannot reach.
	IsUsed bool
	// Held counts the evaluations that gave a value. A function has one for each call.
	Evaluated, Held int
	// Stop is the furthest that any of the other evaluations got, or nil.
	Stop *Stop
}

// Stop is an expression that was false or undefined.
type Stop struct {
	Line   int
	Source string
	// Values has a clause for each operand, such as: input.claim.name is "data".
	Values []string

	index int
}

// Trace evaluates the first case, and says what came of each rule. An error of the module only ends the trace early.
func (in Inspection) Trace(ctx context.Context) (traces []RuleTrace, _ error) {
	code, written, err := in.compile()
	if err != nil {
		return nil, err
	}
	program, err := in.configure(ctx, code, in.Cases[0])
	if err != nil {
		return nil, err
	}
	t := &tracer{files: in.Files, evaluations: map[uint64]*evaluation{}}
	if t.input, err = parseInput(in.Cases[0].Input); err != nil {
		return nil, err
	}
	// With an index, or an early exit, OPA would skip rules without a trace.
	query := program.silentQuery(t).WithIndexing(false).WithEarlyExit(false)
	_, _ = program.evaluate(ctx, query, in.Cases[0].Input, in.Timeout)

	results, reachable := t.results(), code.reachable()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		for _, first := range written[name].Rules {
			isUsed := reachable[positionOf(first)]
			// A library's other rules are of no interest. The module's own may have a misspelt name.
			if !isUsed && (packageName(written[name]) != in.Point || IsTestFile(name)) {
				continue
			}
			for rule := first; rule != nil; rule = rule.Else {
				trace := results[positionOf(rule)]
				trace.Place, trace.Rule, trace.IsUsed = place(rule.Location), first.Head.Ref().String(), isUsed
				traces = append(traces, trace)
			}
		}
	}
	return traces, nil
}

// tracer follows OPA's events. Each evaluation of a rule's body is a query with an id of its own.
type tracer struct {
	files       map[string]string
	input       *ast.Term
	evaluations map[uint64]*evaluation
}

type evaluation struct {
	rule position
	held bool
	stop *Stop
}

func (*tracer) Enabled() bool { return true }

func (*tracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *tracer) TraceEvent(event topdown.Event) {
	current := t.evaluations[event.QueryID]
	switch node := event.Node.(type) {
	case *ast.Rule:
		if event.Op == topdown.EnterOp {
			t.evaluations[event.QueryID] = &evaluation{rule: positionOf(node)}
		} else if event.Op == topdown.ExitOp && current != nil {
			current.held = true
		}
	case *ast.Expr:
		if event.Op == topdown.FailOp && current != nil && node.Location != nil && current.stop.isBefore(node.Index) {
			current.stop = t.stopAt(node, event)
		}
	}
}

func (s *Stop) isBefore(index int) bool { return s == nil || s.index < index }

func (t *tracer) stopAt(expr *ast.Expr, event topdown.Event) *Stop {
	lines := strings.Split(t.files[expr.Location.File], "\n")
	stop := &Stop{Line: expr.Location.Row, Source: truncate.Text(strings.TrimSpace(lines[expr.Location.Row-1]), maxQuoted), index: expr.Index}
	operands := expr.Operands()
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		operands = []*ast.Term{term}
	}
	for _, operand := range operands {
		if value, known := t.valueOf(operand, event); known && operand.Location != nil {
			written := strings.Join(strings.Fields(string(operand.Location.Text)), " ")
			stop.Values = append(stop.Values, truncate.Text(written, maxQuoted)+" is "+truncate.Text(value, maxQuoted))
		}
	}
	return stop
}

// valueOf returns the value of a variable, or of a reference into a variable or the input.
func (t *tracer) valueOf(term *ast.Term, event topdown.Event) (_ string, known bool) {
	plugged := event.Plug(term)
	switch term.Value.(type) {
	case ast.Var:
		return plugged.String(), plugged.IsGround()
	case ast.Ref:
		ref := plugged.Value.(ast.Ref)
		root := ref[0]
		if ref.HasPrefix(ast.InputRootRef) {
			root = t.input
		}
		if !root.IsGround() || !ref.IsGround() {
			return "", false
		}
		if value, err := root.Value.Find(ref[1:]); err == nil {
			return value.String(), true
		}
		return "undefined", true
	}
	return "", false
}

func (t *tracer) results() map[position]RuleTrace {
	results := map[position]RuleTrace{}
	for _, id := range slices.Sorted(maps.Keys(t.evaluations)) {
		e := t.evaluations[id]
		trace := results[e.rule]
		trace.Evaluated++
		if e.held {
			trace.Held++
		} else if e.stop != nil && trace.Stop.isBefore(e.stop.index) {
			trace.Stop = e.stop
		}
		results[e.rule] = trace
	}
	return results
}

// String words the trace for an author, in one line or a few.
func (r RuleTrace) String() string {
	subject := r.Place + ": " + r.Rule
	switch {
	case !r.IsUsed:
		return subject + " is not used by answer"
	case r.Evaluated == 0:
		return subject + " was not evaluated"
	case r.Stop == nil && r.Held == 0:
		return subject + " gave no value"
	case r.Stop == nil:
		return subject + " held"
	case r.Held > 0:
		subject += fmt.Sprintf(" held in %d of %d calls, and otherwise", r.Held, r.Evaluated)
	}
	first := fmt.Sprintf("%s stopped at line %d: %s", subject, r.Stop.Line, r.Stop.Source)
	return strings.Join(append([]string{first}, r.Stop.Values...), "\n    ")
}
