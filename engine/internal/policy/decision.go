package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/policy/source"
)

// Subject is the object that a decision is about.
type Subject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	// Detail tells apart the questions about one object, such as one for each taint.
	Detail string `json:"detail,omitempty"`
}

// About returns the Subject for an object.
func About(apiVersion, kind string, obj interface {
	GetNamespace() string
	GetName() string
	GetUID() types.UID
}, detail string,
) Subject {
	return Subject{apiVersion, kind, obj.GetNamespace(), obj.GetName(), string(obj.GetUID()), detail}
}

func (s Subject) String() string { return s.Kind + " " + path.Join(s.Namespace, s.Name) }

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
	text, _ := json.Marshal(decidedBy{1, by}) // strings always marshal
	return string(text)
}

// Voices reads an Annotation. A damaged one names nobody.
func Voices(annotation string) []Voice {
	var record decidedBy
	_ = json.Unmarshal([]byte(annotation), &record)
	return record.By
}

type decidedBy struct {
	Version int     `json:"version"`
	By      []Voice `json:"by"`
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
	// not keep the answer for longer than SkippedRetry.
	Skipped bool
}

// SkippedRetry is how soon to ask again after a module was skipped.
const SkippedRetry = 30 * time.Second

// ModuleError is a trap, a spent budget, a malformed answer or a guard's refusal.
type ModuleError struct {
	Module, Revision string
	Err              error
}

func (e *ModuleError) Error() string {
	return fmt.Sprintf("module %s@%s: %v", e.Module, source.Short(e.Revision), e.Err)
}

func (e *ModuleError) Unwrap() error { return e.Err }

// Held reports whether err is a module's, of which the Observer has been told.
func Held(err error) bool {
	_, held := errors.AsType[*ModuleError](err)
	return held
}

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

// JSON is an input, which is written out only if somebody wants it.
type JSON interface{ AppendJSON([]byte) []byte }

// Record describes one call to one module.
type Record struct {
	Point            string
	Subject          Subject
	Input            JSON
	Module, Revision string
	Shadow           bool
	// Answer is as the module gave it, so it may be anything.
	Answer  string
	Verdict Verdict
	Took    time.Duration
	// Err and OnError are set when the verdict is Refused or Failed.
	Err     *ModuleError
	OnError source.OnError
}

// Observer is called on the decision path, so it must not block.
type Observer func(Record)
