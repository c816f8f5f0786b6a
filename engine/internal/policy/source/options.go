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
	// Shadow is asked off the decision path, as if it stood in the place of Replaces.
	Shadow   bool
	Replaces string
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
		fields["mode"].Read("mode", func(r *wire.Reader) {
			mode := r.Text()
			if o.Shadow = mode == "shadow"; !o.Shadow && mode != "active" {
				r.Fail("want active or shadow, got " + mode)
			}
		}),
		fields["replaces"].Read("replaces", func(r *wire.Reader) {
			if o.Replaces = r.Text(); !o.Shadow {
				r.Fail("only a shadow replaces a module; add mode: shadow, or remove this")
			}
		}),
		fields["settings"].Read("settings", func(r *wire.Reader) { o.Settings = r.Skip() }),
	)
}
