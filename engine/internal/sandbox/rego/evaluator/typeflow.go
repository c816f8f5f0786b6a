package evaluator

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA's type checker takes a function's argument, and the result of object.get, for any type. It also lets < and >
// compare any two types. This file follows the input's types through those, by walking a function once for each
// combination of argument types that it is called with.

// maxWalks bounds that work. Past it, the remaining calls are not followed.
const maxWalks = 20_000

// typeFlow walks a module's compiled rules.
type typeFlow struct {
	compiler        *ast.Compiler
	input, settings shape
	// results has what a rule or function gives, for each combination of arguments that it was walked with.
	results map[walkKey]shape
	uses    uses
}

type walkKey struct {
	rule *ast.Rule
	args string
}

// checkTypes refuses the fields and comparisons that can never be right.
func checkTypes(compiler *ast.Compiler, contract Contract) error {
	var schema jsonSchema
	if err := json.Unmarshal([]byte(contract.InputSchema), &schema); err != nil {
		return fmt.Errorf("the input schema of %s: %w", contract.Point, err)
	}
	f := &typeFlow{compiler: compiler, input: schema.shape("input"), results: map[walkKey]shape{}, uses: uses{}}
	if settings, err := parseInput(contract.Settings); err == nil {
		f.settings = (&scope{typeFlow: f}).term(settings)
		f.settings.isSetting = true
	}
	for _, name := range slices.Sorted(maps.Keys(compiler.Modules)) {
		for _, rule := range compiler.Modules[name].Rules {
			if len(rule.Head.Args) == 0 {
				f.definitions([]*ast.Rule{rule}, nil)
			}
		}
	}
	return f.uses.mistakes()
}

// definitions walks all definitions of one rule or function, and describes its value.
func (f *typeFlow) definitions(rules []*ast.Rule, args []shape) shape {
	key := walkKey{rules[0], describeArgs(args)}
	if result, walked := f.results[key]; walked || len(f.results) >= maxWalks {
		return result
	}

	var results []shape
	var suspects []suspect
	// A function may have a definition for each type. So its suspects are mistakes only if no definition fits these arguments.
	oneFits := false
	for _, first := range rules {
		for rule := first; rule != nil; rule = rule.Else {
			s := &scope{typeFlow: f, vars: map[ast.Var]shape{}, testsTypes: testsTypes(rule.Body)}
			results = append(results, s.definition(rule, args))
			suspects = append(suspects, s.suspects...)
			oneFits = oneFits || (s.suspects == nil && readsArguments(rule))
		}
	}
	if !oneFits {
		for _, suspect := range suspects {
			f.uses.wrong(suspect.at, suspect.message)
		}
	}
	f.results[key] = anyOf(results)
	return f.results[key]
}

func describeArgs(args []shape) string {
	var text strings.Builder
	for _, arg := range args {
		fmt.Fprintf(&text, "%s %p %p %t,", arg.kind, arg.inside, arg.literal, arg.isSetting)
	}
	return text.String()
}

// readsArguments is false for a default, and for an else with only a constant. Those fit any type, and so show nothing.
func readsArguments(rule *ast.Rule) (reads bool) {
	arguments := rule.Head.Args.Vars()
	note := func(name ast.Var) bool {
		reads = reads || arguments.Contains(name)
		return reads
	}
	ast.WalkVars(rule.Body, note)
	if rule.Head.Value != nil {
		ast.WalkVars(rule.Head.Value, note)
	}
	return reads
}

// testsTypes reports whether a body asks for a value's type, and so may be written for values of several.
func testsTypes(body ast.Body) (found bool) {
	ast.WalkExprs(body, func(expr *ast.Expr) bool {
		if expr.IsCall() {
			name := expr.Operator().String()
			found = found || name == ast.TypeNameBuiltin.Name || strings.HasPrefix(name, "is_")
		}
		return found
	})
	return found
}

// scope is one walk of one body. The compiler has given each variable its own name, and has moved each call to an expression of its own.
type scope struct {
	*typeFlow
	vars map[ast.Var]shape
	// testsTypes means that the body may be written for values of several types.
	testsTypes bool
	suspects   []suspect
}

// suspect is a use that is wrong for the arguments of one call.
type suspect struct {
	at      *ast.Location
	message string
}

func (s *scope) definition(rule *ast.Rule, args []shape) shape {
	for i, arg := range args {
		s.bind(rule.Head.Args[i], arg)
	}
	s.body(rule.Body)
	if rule.Head.RuleKind() == ast.MultiValue {
		return s.term(rule.Head.Key)
	}
	return s.term(rule.Head.Value)
}

func (s *scope) bind(term *ast.Term, value shape) {
	if name, isVar := term.Value.(ast.Var); isVar {
		s.vars[name] = value
	}
}

func (s *scope) isUnbound(term *ast.Term) bool {
	name, isVar := term.Value.(ast.Var)
	_, bound := s.vars[name]
	return isVar && !bound
}

func (s *scope) body(body ast.Body) {
	for _, expr := range body {
		// Under with, the input or a rule may have any value.
		if len(expr.With) > 0 {
			continue
		}
		switch terms := expr.Terms.(type) {
		case *ast.Term:
			s.term(terms)
		case *ast.Every:
			s.bind(terms.Value, s.step(s.term(terms.Domain), ast.VarTerm("_")))
			s.body(terms.Body)
		case *ast.Not:
			s.body(terms.Body)
		case []*ast.Term:
			s.call(expr)
		}
	}
}

func (s *scope) call(expr *ast.Expr) {
	operands := expr.Operands()
	args := make([]shape, len(operands))
	for i, operand := range operands {
		args[i] = s.term(operand)
	}

	var result shape
	switch name := expr.Operator().String(); name {
	case ast.Equality.Name:
		s.unify(expr, args)
		return
	case ast.Equal.Name, ast.NotEqual.Name:
		s.equate(expr, args[0], args[1])
	case ast.LessThan.Name, ast.LessThanEq.Name, ast.GreaterThan.Name, ast.GreaterThanEq.Name:
		s.compare(expr, args[0].whenPresent(), args[1].whenPresent())
	case ast.Member.Name:
		s.equate(expr, args[0], s.step(args[1], ast.VarTerm("_")))
	case ast.ObjectGet.Name:
		result = s.objectGet(args[0], operands[1], args[2])
	default:
		if functions := s.compiler.GetRulesExact(expr.Operator()); len(functions) > 0 {
			result = s.definitions(functions, args[:len(functions[0].Head.Args)])
		} else if builtin := ast.BuiltinMap[name]; builtin != nil {
			result = resultOf(builtin)
		}
	}
	// An operand beyond the function's own takes its result.
	if last := len(operands) - 1; last == s.compiler.GetArity(expr.Operator()) && s.isUnbound(operands[last]) {
		s.bind(operands[last], result)
	}
}

// unify handles =, which is also what := and == are compiled to.
func (s *scope) unify(expr *ast.Expr, sides []shape) {
	switch left, right := expr.Operand(0), expr.Operand(1); {
	case s.isUnbound(left):
		s.bind(left, sides[1])
	case s.isUnbound(right):
		s.bind(right, sides[0])
	default:
		s.equate(expr, sides[0], sides[1])
	}
}

// equate is compare for a test of equality. A setting may be tested for a special value of another type, such as "unlimited".
func (s *scope) equate(expr *ast.Expr, left, right shape) {
	if (left.isSetting || right.isSetting) && !left.isInput() && !right.isInput() {
		s.testsTypes = true
	}
	s.compare(expr, left, right)
}

func (s *scope) compare(expr *ast.Expr, left, right shape) {
	switch {
	case left.kind == "" || right.kind == "":
	case left.kind == right.kind:
		s.uses.right(expr.Location)
	case !s.testsTypes:
		s.suspects = append(s.suspects, suspect{expr.Location, wrongComparison(left, right)})
	}
}

// objectGet describes object.get(object, key, fallback). The key may be a list of keys.
func (s *scope) objectGet(object shape, key *ast.Term, fallback shape) shape {
	// With another part of the input as its fallback, the call is written for objects of several types.
	if fallback.isInput() {
		defer func(before bool) { s.testsTypes = before }(s.testsTypes)
		s.testsTypes = true
	}
	path, isPath := key.Value.(*ast.Array)
	switch {
	case isPath:
		path.Foreach(func(step *ast.Term) { object = s.step(object, step) })
	case s.term(key).kind == stringKind:
		object = s.step(object, key)
	default:
		return shape{}
	}

	// A fallback with no fields, such as {} or "", leaves the input's fields as the only ones to read.
	found := either(object, fallback)
	if fallback.inside == nil {
		found.inside = object.inside
	}
	return found
}

func (s *scope) term(term *ast.Term) shape {
	switch value := term.Value.(type) {
	case ast.Var:
		return s.vars[value]
	case ast.Ref:
		return s.ref(value)
	case *ast.Array:
		return s.collection(value.Foreach)
	case ast.Set:
		return s.collection(value.Foreach)
	case ast.Object:
		return s.object(value)
	case *ast.ArrayComprehension:
		s.body(value.Body)
		return collectionOf(s.term(value.Term))
	case *ast.SetComprehension:
		s.body(value.Body)
		return collectionOf(s.term(value.Term))
	case *ast.ObjectComprehension:
		s.body(value.Body)
		return collectionOf(s.term(value.Value))
	case ast.String:
		return shape{kind: stringKind, literal: term}
	}
	return shape{kind: scalarKind(term.Value)}
}

func (s *scope) collection(forEach func(func(*ast.Term))) shape {
	var elements []shape
	forEach(func(element *ast.Term) { elements = append(elements, s.term(element)) })
	return collectionOf(anyOf(elements))
}

func (s *scope) object(object ast.Object) shape {
	if object.Len() == 0 {
		return shape{kind: objectKind}
	}
	inside := &contents{fields: map[string]shape{}}
	var values []shape
	object.Foreach(func(key, value *ast.Term) {
		values = append(values, s.term(value))
		if name, isName := key.Value.(ast.String); isName {
			inside.fields[string(name)] = values[len(values)-1]
		}
	})
	inside.element = anyOf(values)
	return shape{kind: objectKind, inside: inside}
}

func (s *scope) ref(ref ast.Ref) shape {
	var value shape
	steps := ref[1:]
	switch {
	case ref.HasPrefix(ast.InputRootRef):
		value = s.input
	case ref.HasPrefix(ast.DefaultRootRef):
		value, steps = s.data(ref)
	default:
		value = s.term(ref[0])
	}
	for _, step := range steps {
		value = s.step(value, step)
	}
	return value
}

// data describes the settings or the rule that ref begins with, and returns the rest of ref.
func (s *scope) data(ref ast.Ref) (_ shape, rest ast.Ref) {
	if len(ref) > 1 && text(ref[1]) == "settings" {
		return s.settings, ref[2:]
	}
	for length := 2; length <= len(ref) && ref[length-1].IsGround(); length++ {
		rules := s.compiler.GetRulesExact(ref[:length])
		if len(rules) == 0 {
			continue
		}
		hasComputedKey := func(rule *ast.Rule) bool { return !rule.Head.Ref().IsGround() }
		if len(rules[0].Head.Args) > 0 || slices.ContainsFunc(rules, hasComputedKey) {
			break
		}
		if rules[0].Head.RuleKind() == ast.MultiValue {
			return collectionOf(s.definitions(rules, nil)), ref[length:]
		}
		return s.definitions(rules, nil), ref[length:]
	}
	return shape{}, nil
}

// step describes a field or an element of a value.
func (s *scope) step(value shape, key *ast.Term) shape {
	part := s.partOf(value, key)
	if value.isSetting {
		part.isSetting = true
		part.literal = nil
	}
	return part
}

func (s *scope) partOf(value shape, key *ast.Term) shape {
	if value.inside == nil {
		return shape{}
	}
	// A name that comes in a variable is usually for a helper that asks whether a field exists. There only a typo is a mistake.
	isIndirect := false
	if variable, isVar := key.Value.(ast.Var); isVar && s.vars[variable].literal != nil {
		key = s.vars[variable].literal
		isIndirect = true
	}

	name, isName := key.Value.(ast.String)
	field, exists := value.inside.fields[string(name)]
	switch {
	case !isName:
		return value.inside.element
	case exists:
		s.uses.right(key.Location)
		return field
	case !value.isInput():
		return shape{} // It may be a setting that is optional.
	case !value.inside.isClosed:
		s.uses.right(key.Location)
		return value.inside.element
	}

	message, isTypo := missingField(value, string(name))
	if isTypo {
		s.uses.wrong(key.Location, message)
	} else if !s.testsTypes && !isIndirect {
		s.suspects = append(s.suspects, suspect{key.Location, message})
	}
	return shape{}
}
