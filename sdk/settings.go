package sdk

import (
	"errors"
	"slices"
	"strconv"

	"github.com/trimtab/trimtab/internal/wire"
)

// Settings is a pointer to a plugin's own type for the `settings` of its
// module.yaml. Configure runs once an instance, before any decision, and an
// error from it keeps the revision from loading. A plugin that has no such type
// takes a *[Value].
type Settings[S any] interface {
	*S
	Configure(Value) error
}

// Value is a piece of settings, of any JSON type or absent.
//
// Its methods return no errors. One that meets the wrong type returns its
// fallback, and the load or the decision then fails with a message that names
// the setting, so a typo is never read as a default.
type Value struct {
	json  string // empty if absent or null
	path  string
	fault *error // shared by all values of one text; holds the first
}

// ParseSettings fills a plugin's settings from JSON as the host would. It is for tests.
func ParseSettings[S any, PS Settings[S]](json string, into PS) error {
	_, err := parseSettings(json, into.Configure)
	return err
}

// parseSettings also returns where later reads of the values record a fault.
func parseSettings(json string, configure func(Value) error) (*error, error) {
	fault := new(error)
	r := wire.NewReader(json, wire.Strict)
	root := Value{fault: fault}.child("settings", r.Skip())
	if err := r.End(); err != nil {
		return nil, errors.New("settings: " + err.Error())
	}
	err := configure(root)
	if *fault != nil {
		return nil, *fault
	}
	return fault, err
}

// Configure makes *Value a [Settings] that keeps the settings as they are.
func (v *Value) Configure(settings Value) error {
	*v = settings
	return nil
}

// Exists reports whether the value is there and is not null.
func (v Value) Exists() bool { return v.json != "" }

// JSON returns the value's text, for a plugin that brings its own decoder.
func (v Value) JSON() string {
	if !v.Exists() {
		return "null"
	}
	return v.json
}

// Get returns a field of an object. It is absent if v or the field is.
func (v Value) Get(key string) Value {
	found := v.child(v.path+"."+key, "")
	v.fields(func(name, json string) {
		if name == key {
			found = v.child(found.path, json)
		}
	})
	return found
}

// Keys returns the names of an object's fields, sorted.
func (v Value) Keys() []string {
	var keys []string
	v.fields(func(name, _ string) { keys = append(keys, name) })
	slices.Sort(keys)
	return keys
}

// Only makes every field of an object other than these an error.
func (v Value) Only(known ...string) {
	for _, key := range v.Keys() {
		if !slices.Contains(known, key) {
			problem := "no such setting; there are:"
			for _, name := range known {
				problem += " " + name
			}
			v.Get(key).fail(problem)
		}
	}
}

// Items returns the elements of a list.
func (v Value) Items() []Value {
	var items []Value
	return read(v, nil, func(r *wire.Reader) []Value {
		for more := r.Open('['); more; more = r.More(']') {
			items = append(items, v.child(v.path+"["+strconv.Itoa(len(items))+"]", r.Skip()))
		}
		return items
	})
}

// Text returns a string, or fallback if v is absent. A bare number or boolean
// is returned as it was written.
func (v Value) Text(fallback string) string { return read(v, fallback, (*wire.Reader).Text) }

// Texts returns a list of strings, or fallback if v is absent.
func (v Value) Texts(fallback ...string) []string {
	return read(v, fallback, func(r *wire.Reader) []string { return wire.List(r, (*wire.Reader).Text) })
}

// Int returns a whole number, quoted or not, or fallback if v is absent.
func (v Value) Int(fallback int64) int64 { return read(v, fallback, (*wire.Reader).Int) }

// Float returns a number, quoted or not, or fallback if v is absent.
func (v Value) Float(fallback float64) float64 { return read(v, fallback, (*wire.Reader).Float) }

// Bool returns true or false, quoted or not, or fallback if v is absent.
func (v Value) Bool(fallback bool) bool { return read(v, fallback, (*wire.Reader).Bool) }

func (v Value) child(path, json string) Value {
	if json == "null" {
		json = ""
	}
	return Value{json: json, path: path, fault: v.fault}
}

func (v Value) fields(visit func(name, json string)) {
	read(v, false, func(r *wire.Reader) bool {
		for more := r.Open('{'); more; more = r.More('}') {
			name := r.Key()
			visit(name, r.Skip())
		}
		return true
	})
}

func (v Value) fail(problem string) {
	if *v.fault == nil {
		*v.fault = errors.New(v.path + ": " + problem)
	}
}

func read[T any](v Value, fallback T, decode func(*wire.Reader) T) T {
	if !v.Exists() {
		return fallback
	}
	r := wire.NewReader(v.json, wire.Handwritten)
	result := decode(r)
	if err := r.End(); err != nil {
		v.fail(err.Error())
		return fallback
	}
	return result
}
