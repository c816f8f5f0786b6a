package rego

import (
	"crypto/sha256"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/utils/lru"
)

// A module is pure, so inputs that agree in all that it reads get one answer. Few
// read a name or a UID, and so a workload's objects mostly share an evaluation.
const (
	memoEntries = 1024
	// A larger answer is not kept, which holds a module's memo to about 1 MiB.
	memoAnswer = 1 << 10
	// A larger input seldom comes twice, and is not worth writing out.
	memoKey = 8 << 10
)

// reads is the part of a value that a module may depend on: all of it, or some fields.
type reads struct {
	name   *ast.Term
	whole  bool
	fields []*reads
}

// readsOf finds the parts of the input that a module reads. It returns nil, which turns the memo off,
// for a module that prints: its author wants to see every call.
func readsOf(compiler *ast.Compiler) *reads {
	root, prints := &reads{}, false
	var visitor *ast.GenericVisitor
	visitor = ast.NewGenericVisitor(func(node any) (skip bool) {
		switch node := node.(type) {
		case *ast.Head:
			visitor.Walk(node.Reference)
		case ast.Var:
			root.whole = root.whole || ast.InputRootDocument.Value.Compare(node) == 0
		case ast.Ref:
			prints = prints || node.Equal(ast.InternalPrint.Ref())
			if node.HasPrefix(ast.InputRootRef) {
				root.add(node[1:])
				for _, step := range node[1:] {
					visitor.Walk(step)
				}
				return true
			}
		}
		return false
	})
	for _, module := range compiler.Modules {
		for _, rule := range module.Rules {
			visitor.Walk(rule)
		}
	}
	if prints {
		return nil
	}
	return root
}

// add records that a path is read. At the first step that is not a constant, the whole value counts as read.
func (r *reads) add(path ast.Ref) {
	for _, step := range path {
		if _, constant := step.Value.(ast.String); !constant {
			break
		}
		i := slices.IndexFunc(r.fields, func(field *reads) bool { return field.name.Equal(step) })
		if i < 0 {
			i = len(r.fields)
			r.fields = append(r.fields, &reads{name: step})
		}
		r = r.fields[i]
	}
	r.whole = true
}

// project writes what is read of a value, and nothing for one that is absent.
// It gives up once past memoKey.
func (r *reads) project(b []byte, value *ast.Term) []byte {
	if value == nil {
		return b
	}
	object, isObject := value.Value.(ast.Object)
	if r.whole || !isObject {
		return appendJSON(b, value, memoKey)
	}
	for _, field := range r.fields {
		b = append(field.project(append(b, '('), object.Get(field.name)), ')')
	}
	return b
}

// memo keeps a program's latest answers.
type memo struct {
	reads   *reads
	answers *lru.Cache
}

// getOrEvaluate returns the cached answer, or else calls evaluate. Errors may be temporary, so they are not cached.
func (m memo) getOrEvaluate(input *ast.Term, evaluate func() (string, error)) (string, error) {
	if m.reads == nil {
		return evaluate()
	}
	seen := m.reads.project(make([]byte, 0, 512), input)
	if len(seen) > memoKey {
		return evaluate()
	}
	key := sha256.Sum256(seen)
	if known, ok := m.answers.Get(key); ok {
		return known.(string), nil
	}
	answer, err := evaluate()
	if err == nil && len(answer) <= memoAnswer {
		m.answers.Add(key, answer)
	}
	return answer, err
}
