package artifact

import (
	"encoding/json"
	"slices"
	"testing"
)

// FuzzARevisionIsStable checks that a module keeps its revision when it is
// compressed, and when what was read is read again, as packing and the history do.
func FuzzARevisionIsStable(f *testing.F) {
	f.Add("p.rego", []byte("\xef\xbb\xbfpackage a\r\n"))
	f.Add("P.Rego", []byte("\xff\xfea\x00\r\x00"))
	f.Add("p.wasm.zst", []byte(zstded("\x00asm")))
	f.Add("p.rego.GZ", []byte(gzipped(policy)))
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		s, err := Read(Files{name: content})
		if err != nil {
			return
		}
		plain := s.Files.Names()[0]
		for _, files := range []Files{s.Files, {plain + ZstdSuffix: Compress(s.Files[plain], false)}} {
			if again, err := Read(files); err != nil || again.Revision != s.Revision {
				t.Fatalf("%q is read again as %+v, %v", s.Files, again, err)
			}
		}
	})
}

// FuzzYAMLAgreesWithItsLibrary checks our aliases, merges and scalars against the library's own.
func FuzzYAMLAgreesWithItsLibrary(f *testing.F) {
	f.Add("a: &a {b: [1, -2.5e3, 0x1f, ~, True, 'x']}\nc: {<<: *a, d: *a}")
	f.Add("- &a {x: 1}\n- &b {x: 2, y: 3}\n- {<<: [*a, *b], y: 4}\n- |\n  text\n- !!str 5")
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := Text([]byte(text))
		if err != nil {
			return
		}
		root, err := ParseYAML("f.yaml", clean)
		if err != nil || root.absent() {
			return
		}
		converted, err := root.appendJSON(nil, 0)
		if err != nil {
			wantError(t, err, "f.yaml:", "")
			return
		}
		if !json.Valid(converted) {
			t.Fatalf("%s is not JSON", converted)
		}
		var got, want any
		if json.Unmarshal(converted, &got) == nil && root.node.Decode(&want) == nil && !agree(got, want) {
			t.Fatalf("got %s; the library reads %#v", converted, want)
		}
	})
}

// agree passes over what JSON lacks: times, binary, and keys that are not text.
func agree(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, value := range want {
			ok = ok && agree(object[key], value)
		}
		return ok && len(object) >= len(want)
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, agree)
	case int:
		return got == float64(want)
	case string:
		_, ok := got.(string)
		return ok
	case nil, bool, float64:
		return got == want
	}
	return true
}
