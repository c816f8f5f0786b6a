package evaluator

import (
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// A shared library has rules for other points and other tools, which would fail this point's checks.
// So only the rules that a query can reach are compiled.

// document is a place under data: a package, a rule, or a part of either's name.
type document struct {
	children map[string]*document
	rules    []*ast.Rule
	// isReached means that its own rules are kept. isWhole means that all rules below it are too.
	isReached, isWhole bool
}

// reach finds the rules that some rules depend on.
type reach struct {
	data    *document
	kept    map[*ast.Rule]bool
	pending []*ast.Rule
	// unknown is about the first reference to data that is neither the settings nor a rule.
	unknown error
}

// dropUnreachable removes the rules that no root can reach. The modules' references must have been resolved.
// Its error is for an author, and the modules can be compiled in spite of it.
func dropUnreachable(modules map[string]*ast.Module, isRoot func(*ast.Rule) bool) error {
	r := &reach{data: &document{}, kept: map[*ast.Rule]bool{}}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		pkg := r.data.descend(modules[name].Package.Path[1:])
		for _, rule := range modules[name].Rules {
			own := pkg.child(ruleName(rule)).descend(rule.Head.Ref()[1:])
			own.rules = append(own.rules, rule)
			if isRoot(rule) {
				r.keep(rule)
			}
		}
	}

	for len(r.pending) > 0 {
		rule := r.pending[0]
		r.pending = r.pending[1:]
		follow := func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.DefaultRootRef) {
				r.follow(ref, rule)
			}
			return false
		}
		ast.WalkRefs(rule, follow)
		// OPA's walk of a rule leaves out the keys in its name.
		for _, key := range rule.Head.Ref()[1:] {
			ast.WalkRefs(key, follow)
		}
	}

	for _, module := range modules {
		module.Rules = slices.DeleteFunc(module.Rules, func(rule *ast.Rule) bool { return !r.kept[rule] })
	}
	return r.unknown
}

// ruleName returns the first part of a rule's name: answer, for answer.zones.
func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

func (d *document) child(name string) *document {
	if d.children == nil {
		d.children = map[string]*document{}
	}
	if d.children[name] == nil {
		d.children[name] = &document{}
	}
	return d.children[name]
}

// descend follows a path as far as it consists of names.
func (d *document) descend(path ast.Ref) *document {
	for _, step := range path {
		name, isName := step.Value.(ast.String)
		if !isName {
			break
		}
		d = d.child(string(name))
	}
	return d
}

// follow keeps the rules that give a part of ref's value, and those of whose value it is a part.
func (r *reach) follow(ref ast.Ref, from *ast.Rule) {
	at := r.data
	insideRule := false
	for i := 1; i < len(ref); i++ {
		name, isName := ref[i].Value.(ast.String)
		if !isName {
			break
		}
		r.keepOwn(at)
		insideRule = insideRule || len(at.rules) > 0
		next := at.children[string(name)]
		if next == nil {
			isSettings := i == 1 && name == "settings"
			if !insideRule && !isSettings && r.unknown == nil {
				r.unknown = at.lacks(ref[:i+1], from)
			}
			return
		}
		at = next
	}
	r.keepWhole(at)
}

// lacks returns the error for a reference whose last step is not in d.
func (d *document) lacks(ref ast.Ref, from *ast.Rule) error {
	known := slices.Sorted(maps.Keys(d.children))
	if len(ref) == 2 {
		known = append(known, "settings")
	}
	last := ref[len(ref)-1]
	location := last.Location
	if location == nil {
		location = from.Location
	}
	return fmt.Errorf("%s: %s does not exist; %s", place(location), ref, suggest.Hint(text(last), known))
}

func (r *reach) keepWhole(d *document) {
	if d.isWhole {
		return
	}
	d.isWhole = true
	r.keepOwn(d)
	for _, name := range slices.Sorted(maps.Keys(d.children)) {
		r.keepWhole(d.children[name])
	}
}

func (r *reach) keepOwn(d *document) {
	if d.isReached {
		return
	}
	d.isReached = true
	for _, rule := range d.rules {
		r.keep(rule)
	}
}

func (r *reach) keep(rule *ast.Rule) {
	if !r.kept[rule] {
		r.kept[rule] = true
		r.pending = append(r.pending, rule)
	}
}
