package rego

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

const (
	// allocationBudget is what the metered built-ins may build in one decision.
	allocationBudget = 64 << 20
	// termSize is about what OPA spends on one more value.
	termSize = 48
	// maxDigits bounds arithmetic, whose time is quadratic in them.
	maxDigits = 2000
	// meteredPrefix is put in after compiling, so no module can define or call it.
	meteredPrefix = "metered_"
)

// meter is the state of one evaluation, and its topdown.Cancel.
type meter struct {
	cancelled atomic.Bool
	spent     int64
}

func (m *meter) Cancel()         { m.cancelled.Store(true) }
func (m *meter) Cancelled() bool { return m.cancelled.Load() }

// estimate bounds from above what a call allocates, given its arguments.
type estimate func(args []*ast.Term) int64

// estimates covers the built-ins whose result can be much larger than each
// argument. Cancellation comes too late for those: a chain of them that doubles
// a string takes gigabytes within the timeout.
func estimates() map[string]estimate {
	times := func(n int64) estimate {
		return func(args []*ast.Term) int64 { return n * deepSize(args...) }
	}
	copied := func(args []*ast.Term) int64 { return termSize * (length(args[0]) + length(args[1])) }
	pieces := func(subject int) estimate {
		return func(args []*ast.Term) int64 { return 2 * termSize * length(args[subject]) }
	}
	arithmetic := func(args []*ast.Term) int64 {
		if digits(numeral(args[0]))+digits(numeral(args[1])) > maxDigits {
			return math.MaxInt32
		}
		return 0
	}
	// A tenant's "1e999999" would take seconds to write out.
	quantity := func(args []*ast.Term) int64 {
		if digits(text(args[0])) > maxDigits {
			return math.MaxInt32
		}
		return 0
	}
	numbers := func(args []*ast.Term) int64 {
		count := math.Abs(number(args[1]) - number(args[0]))
		if len(args) > 2 {
			count /= max(1, number(args[2]))
		}
		if count < math.MaxInt32 { // and so not NaN
			return int64(count) * termSize
		}
		return math.MaxInt32
	}
	return map[string]estimate{
		"array.concat": copied, "base64.encode": times(2), "base64url.encode": times(2),
		"base64url.encode_no_pad": times(2), "hex.encode": times(2), "glob.quote_meta": times(2),
		"json.marshal": times(6), "internal.template_string": times(6), "internal.print": times(6),
		"object.union": times(1), "object.union_n": times(1),
		"json.unmarshal": pieces(0), "regex.split": pieces(1), "regex.find_n": pieces(1),
		"mul": arithmetic, "div": arithmetic, "numbers.range": numbers, "numbers.range_step": numbers,
		"units.parse": quantity, "units.parse_bytes": quantity,
		"product": func(args []*ast.Term) int64 {
			if deepSize(args[0])-termSize*length(args[0]) > maxDigits {
				return math.MaxInt32
			}
			return 0
		},
		"regex.find_all_string_submatch_n": func(args []*ast.Term) int64 {
			return pieces(1)(args) * int64(1+strings.Count(text(args[0]), "("))
		},
		"concat": func(args []*ast.Term) int64 { return deepSize(args[1]) + length(args[0])*length(args[1]) },
		"split":  func(args []*ast.Term) int64 { return termSize * int64(strings.Count(text(args[0]), text(args[1]))) },
		"replace": func(args []*ast.Term) int64 {
			return length(args[0]) + length(args[2])*int64(strings.Count(text(args[0]), text(args[1])))
		},
		"regex.replace": func(args []*ast.Term) int64 { return (1 + length(args[0])) * (1 + length(args[2])) },
		"sprintf":       formatted,
	}
}

// formatted is the estimate for sprintf. It allows for padding, and for an argument that is used many times.
func formatted(args []*ast.Term) int64 {
	const widest = 1e7 // fmt stops reading a width past a million
	format, size := text(args[0]), deepSize(args[1])
	total := int64(len(format)) + 2*size*int64(1+strings.Count(format, "["))
	inVerb, width := false, int64(0)
	for i := range len(format) {
		switch c := format[i]; {
		case !inVerb:
			inVerb = c == '%'
		case c >= '0' && c <= '9':
			width = min(width*10+int64(c-'0'), widest)
		case c == '*':
			total += widest
		default:
			total, width = total+width, 0
			inVerb = strings.IndexByte("+-# .[]", c) >= 0
		}
	}
	return total
}

// meterCalls redirects the compiled modules' calls to metered copies of the built-ins, and returns those copies.
// OPA offers no way to wrap a built-in for one query only.
func meterCalls(compiler *ast.Compiler) map[string]*topdown.Builtin {
	bounds := estimates()
	wrappers := map[string]*topdown.Builtin{}
	for _, module := range compiler.Modules {
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			if !expr.IsCall() {
				return false
			}
			name := expr.Operator().String()
			if bound, ok := bounds[name]; ok {
				renamed := ast.Ref{ast.VarTerm(meteredPrefix + strings.ReplaceAll(name, ".", "_"))}
				wrappers[renamed.String()] = metered(name, bound)
				terms := expr.Terms.([]*ast.Term)
				terms[0] = ast.NewTerm(renamed).SetLocation(terms[0].Location)
			}
			return false
		})
	}
	return wrappers
}

// checkMocks refuses a `with` that names a metered built-in. As the target it
// would be ignored, and as the value it would run without its meter.
func checkMocks(compiler *ast.Compiler) (err error) {
	bounds := estimates()
	for _, name := range slices.Sorted(maps.Keys(compiler.Modules)) {
		ast.WalkWiths(compiler.Modules[name], func(with *ast.With) bool {
			for _, t := range []*ast.Term{with.Target, with.Value} {
				if err == nil && bounds[t.String()] != nil {
					err = fmt.Errorf("%s: with cannot name the built-in function %s", place(with.Location), t)
				}
			}
			return false
		})
	}
	return err
}

func metered(name string, bound estimate) *topdown.Builtin {
	decl := *ast.BuiltinMap[name]
	call := topdown.GetBuiltin(name)
	decl.CanSkipBctx = false // the meter comes in the context
	return &topdown.Builtin{Decl: &decl, Func: func(c topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) error {
		m := c.Cancel.(*meter)
		m.spent += bound(args[:decl.Decl.Arity()])
		if m.spent > allocationBudget {
			return topdown.Halt{Err: &topdown.Error{
				Code: topdown.BuiltinErr, Location: c.Location,
				Message: fmt.Sprintf("%s: the result is too large; one decision may build %d MiB of values, and numbers of %d digits",
					name, allocationBudget>>20, maxDigits),
			}}
		}
		return call(c, args, iter)
	}}
}

func text(t *ast.Term) string {
	s, _ := t.Value.(ast.String)
	return string(s)
}

func number(t *ast.Term) float64 {
	n, _ := t.Value.(ast.Number)
	f, _ := n.Float64()
	return f
}

func numeral(t *ast.Term) string {
	n, _ := t.Value.(ast.Number)
	return string(n)
}

// digits is about how long a number is when written without an exponent.
func digits(number string) int {
	exponent := 0
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		for _, c := range number[e:] {
			if c >= '0' && c <= '9' {
				exponent = min(10*exponent+int(c-'0'), maxDigits)
			}
		}
	}
	return len(number) + exponent
}

func length(t *ast.Term) int64 {
	switch v := t.Value.(type) {
	case ast.String:
		return int64(len(v))
	case ast.Number:
		return int64(len(v))
	case interface{ Len() int }:
		return int64(v.Len())
	}
	return 0
}

// deepSize counts a shared value each time it occurs, and gives up past the
// budget: thirty lists that each hold the last one twice are a billion values.
func deepSize(terms ...*ast.Term) (size int64) {
	var add func(*ast.Term) bool
	add = func(t *ast.Term) (over bool) {
		size += termSize
		switch v := t.Value.(type) {
		case *ast.Array:
			v.Until(add)
		case ast.Set:
			v.Until(add)
		case ast.Object:
			v.Until(func(key, value *ast.Term) bool { return add(key) || add(value) })
		default:
			size += length(t)
		}
		return size > allocationBudget
	}
	for _, t := range terms {
		add(t)
	}
	return size
}
