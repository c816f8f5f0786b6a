package evaluator

import (
	"encoding/json"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"
)

// kind is a value's type, with its article, as a message names it. It is empty if the type is not known.
type kind string

const (
	stringKind  kind = "a string"
	numberKind  kind = "a number"
	booleanKind kind = "a boolean"
	objectKind  kind = "an object"
	arrayKind   kind = "a list"
)

// shape is what is known of a value before a module runs. It is comparable, and its zero value says nothing.
type shape struct {
	kind kind
	// inside is nil if nothing is known of the value's fields or elements.
	inside *contents
	// literal is the value's text in the module, if it is a string.
	literal *ast.Term
	// isSetting means that the value is from data.settings, where another day's value may have another type.
	isSetting bool
}

// contents describes the parts of a value.
type contents struct {
	// path names a part of the input, such as input.claim. It is empty for any other value.
	path string
	// kind is that part's own, which a fallback in object.get does not change.
	kind   kind
	fields map[string]shape
	// isClosed means that fields has every name that the value can have.
	isClosed bool
	// element describes each element of a list, or each value of a map.
	element shape
}

// either describes a value that is one of two.
func either(a, b shape) (both shape) {
	if a.kind == b.kind {
		both.kind = a.kind
	}
	if a.inside == b.inside {
		both.inside = a.inside
	}
	return both
}

// anyOf is either for any number of values.
func anyOf(all []shape) (common shape) {
	for i, next := range all {
		if i == 0 {
			common = next
		}
		common = either(common, next)
	}
	return common
}

// collectionOf has no kind, since a set is not a list and either may be meant.
func collectionOf(element shape) shape {
	if element == (shape{}) {
		return shape{}
	}
	return shape{inside: &contents{element: element}}
}

// jsonSchema is the part of JSON Schema that a point's input uses.
type jsonSchema struct {
	Type       string                `json:"type"`
	Properties map[string]jsonSchema `json:"properties"`
	Items      *jsonSchema           `json:"items"`
	// AdditionalProperties is false, or a schema.
	AdditionalProperties json.RawMessage `json:"additionalProperties"`
}

func (s jsonSchema) shape(path string) shape {
	inside := &contents{path: path, fields: map[string]shape{}, isClosed: true}
	for name, field := range s.Properties {
		inside.fields[name] = field.shape(path + "." + name)
	}
	var values jsonSchema
	if json.Unmarshal(s.AdditionalProperties, &values) == nil {
		inside.isClosed = false
		inside.element = values.shape(path + "[_]")
	}
	if s.Items != nil {
		inside.element = s.Items.shape(path + "[_]")
	}

	switch s.Type {
	case "string":
		inside.kind = stringKind
	case "integer", "number":
		inside.kind = numberKind
	case "boolean":
		inside.kind = booleanKind
	case "array":
		inside.kind = arrayKind
	case "object":
		inside.kind = objectKind
	default:
		return shape{}
	}
	return shape{kind: inside.kind, inside: inside}
}

func (s shape) isInput() bool { return s.inside != nil && s.inside.path != "" }

// whenPresent gives a part of the input its own kind, if it was read with a fallback of another.
func (s shape) whenPresent() shape {
	if s.isInput() {
		s.kind = s.inside.kind
	}
	return s
}

// scalarKind returns the kind of a string, a number or a boolean. null has none, since it is compared with any value.
func scalarKind(value ast.Value) kind {
	switch value.(type) {
	case ast.String:
		return stringKind
	case ast.Number:
		return numberKind
	case ast.Boolean:
		return booleanKind
	}
	return ""
}

// resultOf describes what a built-in function returns.
func resultOf(builtin *ast.Builtin) shape {
	switch builtin.Decl.Result().(type) {
	case types.String:
		return shape{kind: stringKind}
	case types.Number:
		return shape{kind: numberKind}
	case types.Boolean:
		return shape{kind: booleanKind}
	}
	return shape{}
}
