package evaluator

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/internal/wire"
)

// answerWriter writes a module's answer as JSON, without the fields that abstain.
//
// A field abstains if it is an empty set, which is what `contains` gives when no
// rule matches. So does an object that has only such fields.
type answerWriter struct {
	json []byte
	// room is the size limit. Fields that are left out reduce it, so that it also bounds the work spent on them.
	room int
}

func (w *answerWriter) full() bool { return len(w.json) > w.room }

func (w *answerWriter) write(t *ast.Term) (abstains bool) {
	if object, ok := t.Value.(ast.Object); ok {
		return w.writeObject(object)
	}
	w.json = appendJSON(w.json, t, w.room)
	set, isSet := t.Value.(ast.Set)
	return isSet && set.Len() == 0
}

func (w *answerWriter) writeObject(object ast.Object) (abstains bool) {
	w.json = append(w.json, '{')
	opened := len(w.json)
	object.Until(func(key, value *ast.Term) bool {
		start := len(w.json)
		w.json = appendKey(w.json, key, w.room)
		if w.write(value) {
			w.room -= len(w.json) - start
			w.json = w.json[:start]
		}
		return w.full()
	})
	abstains = object.Len() > 0 && len(w.json) == opened
	w.json = append(w.json, '}')
	return abstains
}

// appendJSON writes a set as a sorted list. It gives up once past limit.
func appendJSON(b []byte, t *ast.Term, limit int) []byte {
	item := func(t *ast.Term) (tooLarge bool) {
		if last := b[len(b)-1]; last != '[' && last != ':' {
			b = append(b, ',')
		}
		b = appendJSON(b, t, limit)
		return len(b) > limit
	}
	switch v := t.Value.(type) {
	case ast.String:
		return wire.AppendText(b, string(v))
	case ast.Number:
		return appendNumber(b, string(v))
	case *ast.Array:
		b = append(b, '[')
		v.Until(item)
		return append(b, ']')
	case ast.Set:
		b = append(b, '[')
		v.Until(item)
		return append(b, ']')
	case ast.Object:
		b = append(b, '{')
		v.Until(func(key, value *ast.Term) bool {
			b = appendKey(b, key, limit)
			return item(value)
		})
		return append(b, '}')
	}
	return append(b, t.String()...)
}

func appendKey(b []byte, key *ast.Term, limit int) []byte {
	name, ok := key.Value.(ast.String)
	if !ok {
		name = ast.String(appendJSON(nil, key, limit))
	}
	return append(wire.AppendText(wire.Field(b, ""), string(name)), ':')
}

// appendNumber writes any number of OPA's as JSON. OPA keeps a number as it was
// spelt, and to_number takes all of Go's spellings, such as +5, 007, .5 and 0x1p4.
func appendNumber(b []byte, number string) []byte {
	isPlainInteger := wire.IsNumber(number) && !strings.ContainsAny(number, ".eE")
	if isPlainInteger {
		return append(b, number...)
	}
	// OPA's arithmetic is binary: 100 * 1.1 is 110.00000000000000001. Rounding to
	// a float64 removes that error, and below this bound it keeps every whole number.
	const exactBelow = 1e15
	rounded, _ := strconv.ParseFloat(number, 64) // one that is out of range is infinite
	if math.Abs(rounded) < exactBelow || strings.ContainsAny(number, "xX") {
		return wire.AppendFloat(b, rounded)
	}
	return append(b, respell(number)...)
}

// respell keeps all the digits of a decimal, and spells it as JSON does.
func respell(decimal string) string {
	const sign, whole, fraction, exponent = 1, 2, 3, 4
	m := looseDecimal.FindStringSubmatch(strings.ReplaceAll(decimal, "_", ""))
	if m[whole] == "" {
		m[whole] = "0"
	}
	if m[fraction] != "" {
		m[fraction] = "." + m[fraction]
	}
	return m[sign] + m[whole] + m[fraction] + m[exponent]
}

var looseDecimal = regexp.MustCompile(`^\+?(-?)0*(\d*)\.?(\d*)(.*)`)
