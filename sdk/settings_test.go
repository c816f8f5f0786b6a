package sdk

import (
	"errors"
	"fmt"
	"testing"
)

// probe is settings whose Configure is the test's.
type probe struct{ read func(Value) error }

func (p *probe) Configure(v Value) error { return p.read(v) }

func TestReadingSettings(t *testing.T) {
	const text = `{"name": "a", "version": 1.10, "count": "7", "share": 0.5, "on": true, "none": null,
		"zones": ["a", 1], "empty": [], "tiers": {"gold": {"size": 3}, "bronze": {}}}`
	var got string
	err := ParseSettings(text, &probe{func(v Value) error {
		got = fmt.Sprintln(
			v.Get("name").Text("x"), v.Get("version").Text("x"), v.Get("count").Int(0), v.Get("share").Float(0), v.Get("on").Bool(false),
			v.Get("none").Exists(), v.Get("none").Int(9), v.Get("none").JSON(), v.Get("absent").Get("deeper").Text("fallback"),
			v.Get("zones").Texts(), v.Get("empty").Texts("x"), v.Get("absent").Texts("x"), v.Get("zones").Items()[1].Int(0),
			v.Get("tiers").Keys(), v.Get("tiers").Get("gold").JSON(),
		)
		return nil
	}})
	if want := "a 1.10 7 0.5 true false 9 null fallback [a 1] [] [x] 1 [bronze gold] {\"size\": 3}\n"; err != nil || got != want {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestAMistakeInSettingsIsNeverADefault(t *testing.T) {
	for want, read := range map[string]func(Value){
		`settings.size: want a whole number, got "big"`:           func(v Value) { v.Get("size").Int(1) },
		"settings.size: want a list, got a string":                func(v Value) { v.Get("size").Texts() },
		"settings.size: want an object, got a string":             func(v Value) { v.Get("size").Get("x") },
		"settings.list[0].on: want true or false, got a number":   func(v Value) { v.Get("list").Items()[0].Get("on").Bool(true) },
		"settings.size: no such setting; there are: list maxSize": func(v Value) { v.Only("list", "maxSize") },
	} {
		err := ParseSettings(`{"size": "big", "list": [{"on": 1}]}`, &probe{func(v Value) error {
			read(v)
			return errors.New("a consequence, which hides the cause")
		}})
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSettingsMustBeJSON(t *testing.T) {
	if err := ParseSettings(`size: 1`, new(Value)); err == nil {
		t.Error("YAML was accepted")
	}
}
