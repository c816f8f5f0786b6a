package source

import (
	"errors"

	"github.com/trimtab/trimtab/internal/wire"
)

// OnError says what becomes of a decision when a module fails.
type OnError string

const (
	// Hold leaves the object as it is, to be tried again.
	Hold OnError = "hold"
	// Skip goes on as if the module had abstained.
	Skip OnError = "skip"
)

// Options is module.yaml.
type Options struct {
	Priority int64
	// OnError is empty for the point's default.
	OnError OnError
	// Settings is JSON: an empty object if there are none.
	Settings string
}

// Options parses module.yaml, or returns the defaults if there is none.
func (s *Source) Options() (Options, error) {
	o := Options{Settings: "{}"}
	root, err := ParseYAML(s.only(optionsFile))
	if err != nil {
		return o, err
	}
	fields, err := root.fields("priority", "onError", "mode", "replaces", "settings")
	if err != nil {
		return o, err
	}
	return o, errors.Join(
		fields["priority"].Read("priority", func(r *wire.Reader) { o.Priority = r.Int() }),
		fields["onError"].Read("onError", func(r *wire.Reader) {
			if o.OnError = OnError(r.Text()); o.OnError != Hold && o.OnError != Skip {
				r.Fail("want hold or skip, got " + string(o.OnError))
			}
		}),
		// A module that asks to be a shadow must never be run as an active one.
		fields["mode"].Read("mode", func(r *wire.Reader) {
			if mode := r.Text(); mode != "active" {
				r.Fail("this engine runs only active modules, not " + mode)
			}
		}),
		fields["replaces"].Read("replaces", func(r *wire.Reader) { r.Fail("only a shadow replaces a module, and this engine runs none") }),
		fields["settings"].Read("settings", func(r *wire.Reader) { o.Settings = r.Skip() }),
	)
}
