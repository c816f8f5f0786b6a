package evaluator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
)

// OPA's time built-ins read the machine's zone, so a module would answer one thing
// on a laptop and another in the cluster. These replacements take that zone to be UTC.
//
// They go in OPA's own table, which is not safe to change once evaluations run.
// Renaming the calls instead would break a module's `with time.clock as ...`.
func init() {
	topdown.RegisterBuiltinFunc(ast.ParseNanos.Name, parseTimeInUTC)
	for _, builtin := range []*ast.Builtin{ast.AddDate, ast.Clock, ast.Date, ast.Diff, ast.Format, ast.Weekday} {
		topdown.RegisterBuiltinFunc(builtin.Name, withPortableZones(builtin))
	}
}

// parseTimeInUTC is time.parse_ns. OPA's looks an abbreviation such as CET up in the machine's zone.
func parseTimeInUTC(_ topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) error {
	layout, err := builtins.StringOperand(args[0].Value, 1)
	if err != nil {
		return err
	}
	value, err := builtins.StringOperand(args[1].Value, 2)
	if err != nil {
		return err
	}
	parsed, err := time.ParseInLocation(expandLayout(string(layout)), string(value), time.UTC)
	if err != nil {
		return err
	}
	nanoseconds := parsed.UnixNano()
	if !time.Unix(0, nanoseconds).Equal(parsed) {
		return errors.New("the time is not within the years 1678 to 2261")
	}
	return iter(ast.InternedTerm(nanoseconds))
}

// expandLayout knows the names that OPA documents for Go's layouts.
func expandLayout(layout string) string {
	named := map[string]string{
		"ANSIC": time.ANSIC, "UnixDate": time.UnixDate, "RubyDate": time.RubyDate,
		"RFC822": time.RFC822, "RFC822Z": time.RFC822Z, "RFC850": time.RFC850,
		"RFC1123": time.RFC1123, "RFC1123Z": time.RFC1123Z,
		"RFC3339": time.RFC3339, "RFC3339Nano": time.RFC3339Nano,
	}
	return cmp.Or(named[layout], layout)
}

// withPortableZones wraps a built-in whose arguments may be [nanoseconds, zone, ...].
func withPortableZones(builtin *ast.Builtin) topdown.BuiltinFunc {
	call := topdown.GetBuiltin(builtin.Name)
	return func(c topdown.BuiltinContext, args []*ast.Term, iter func(*ast.Term) error) (err error) {
		args = slices.Clone(args)
		for i := range builtin.Decl.Arity() {
			if args[i], err = portableZone(args[i]); err != nil {
				return err
			}
		}
		return call(c, args, iter)
	}
}

func portableZone(arg *ast.Term) (*ast.Term, error) {
	list, ok := arg.Value.(*ast.Array)
	if !ok || list.Len() < 2 {
		return arg, nil
	}
	zone := text(list.Elem(1))
	if zone == "Local" {
		list = list.Copy()
		list.Set(1, ast.StringTerm("UTC"))
		return ast.NewTerm(list), nil
	}
	// IANA's names begin with a capital. The other files of a machine's zoneinfo
	// folder, such as localtime, are that machine's own.
	if zone != "" && strings.ToLower(zone[:1]) == zone[:1] {
		return nil, fmt.Errorf("unknown time zone %s; give an IANA name, such as Europe/Berlin", zone)
	}
	return arg, nil
}
