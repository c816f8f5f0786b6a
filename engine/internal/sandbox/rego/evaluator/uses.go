package evaluator

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// maxMistakes is also OPA's limit on errors.
const maxMistakes = 10

// uses has a verdict on each field and comparison whose types are known. A function may be meant for values of
// several types, so a use is a mistake only if it is right in none of the function's calls.
type uses map[*ast.Location]use

type use struct {
	isEverRight bool
	message     string
}

func (u uses) right(at *ast.Location) { u[at] = use{isEverRight: true} }

func (u uses) wrong(at *ast.Location, message string) {
	if _, seen := u[at]; !seen && at != nil {
		u[at] = use{message: message}
	}
}

func (u uses) mistakes() error {
	var errs []error
	for _, at := range slices.SortedFunc(maps.Keys(u), (*ast.Location).Compare) {
		if !u[at].isEverRight && len(errs) < maxMistakes {
			errs = append(errs, fmt.Errorf("%s: %s", place(at), u[at].message))
		}
	}
	return errors.Join(errs...)
}

// missingField words the use of a field that a part of the input does not have.
func missingField(of shape, name string) (message string, isTypo bool) {
	path := of.inside.path
	known := slices.Sorted(maps.Keys(of.inside.fields))
	if len(known) == 0 {
		return fmt.Sprintf("%s.%s does not exist, since %[1]s has no fields", path, name), false
	}
	_, isTypo = suggest.Closest(name, known)
	return fmt.Sprintf("%s.%s does not exist; %s", path, name, suggest.Hint(name, known)), isTypo
}

// wrongComparison words a comparison of two types. Rego orders those by their types, so the result never changes.
func wrongComparison(left, right shape) string {
	describe := func(s shape) string {
		if s.isSetting {
			return fmt.Sprintf("a setting (%s)", s.kind)
		}
		if !s.isInput() {
			return string(s.kind)
		}
		return fmt.Sprintf("%s (%s)", s.inside.path, s.kind)
	}
	message := fmt.Sprintf("%s is compared with %s, so the result is always the same", describe(left), describe(right))
	if kinds := []kind{left.kind, right.kind}; slices.Contains(kinds, stringKind) && slices.Contains(kinds, numberKind) {
		message += "; convert the string with units.parse or to_number"
	}
	return message
}
