package evaluator

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// allowed are the built-in functions that a module may call. Each is pure.
// Modules in the field depend on this list: never remove a name.
// docs/rego.md repeats it, and a test keeps the two equal.
const allowed = `
abs and array.concat array.reverse array.slice assign base64.decode base64.encode
base64.is_valid base64url.decode base64url.encode base64url.encode_no_pad bits.and
bits.negate bits.or bits.rsh bits.xor ceil concat contains count crypto.md5 crypto.sha1
crypto.sha256 div endswith eq equal floor format_int glob.match glob.quote_meta gt gte
hex.decode hex.encode indexof internal.member_2 internal.member_3 internal.print
internal.template_string intersection is_array is_boolean is_null is_number is_object
is_set is_string json.is_valid json.marshal json.unmarshal lower lt lte max min minus mul
neq net.cidr_contains net.cidr_intersects net.cidr_is_valid numbers.range
numbers.range_step object.filter object.get object.keys object.remove object.subset
object.union object.union_n or plus print product regex.find_all_string_submatch_n
regex.find_n regex.is_valid regex.match regex.replace regex.split rem replace round
semver.compare semver.is_valid sort split sprintf startswith strings.any_prefix_match
strings.any_suffix_match strings.count strings.reverse substring sum time.add_date
time.clock time.date time.diff time.format time.parse_duration_ns time.parse_ns
time.parse_rfc3339_ns time.weekday to_number trim trim_left trim_prefix trim_right
trim_space trim_suffix type_name union units.parse units.parse_bytes upper walk
`

func capabilities() *ast.Capabilities {
	names := strings.Fields(allowed)
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(slices.Clone(c.Builtins), func(b *ast.Builtin) bool {
		return !slices.Contains(names, b.Name)
	})
	c.AllowNet = []string{}
	return c
}
