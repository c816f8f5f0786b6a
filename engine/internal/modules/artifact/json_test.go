package artifact

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func decodeJSON(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func FuzzJSONIsReadAsEncodingJSONReadsIt(f *testing.F) {
	for _, seed := range []string{
		`{"a": "\ud83d\ude00", "\uD83D\uDE00": "\\ud83d"}`,
		`["\ud83d", "\/", "\u0000"]`,
		"[\"\x7f \u0080 \u0085 \u2028 \ufffe \ufeff\"]",
		"{\"a\"\n:\n1}",
		"\t{\"a\":\t[\n\t1]}\n\t",
		`{"` + strings.Repeat("k", 2000) + `": 1}`,
		`{"<<": {"a": 1}, "n": [1E400, -0, 123456789012345678901234567890]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) || !utf8.ValidString(text) || strings.TrimSpace(text) == "null" {
			return
		}
		s := mustRead(t, "p.rego", policy, "module.json", `{"settings": `+text+`}`)
		options, err := s.Options()
		if err != nil && (strings.Contains(err.Error(), "given twice") || strings.Contains(err.Error(), "nested too deeply")) {
			return
		}
		if err != nil || !reflect.DeepEqual(decodeJSON(t, []byte(options.Settings)), decodeJSON(t, []byte(text))) {
			t.Fatalf("got %q, %v", options.Settings, err)
		}
	})
}

func TestJSONKeepsItsLinesAndItsRevision(t *testing.T) {
	const text = "[\n{\"name\": \"\\ud83d\\ude00\\n\", \"answer\"\n: {}},\n{\"anwser\": {}}]"
	s := mustRead(t, "p.rego", policy, "tests.json", text)
	_, err := s.Tests()
	wantError(t, err, "tests.json:4:", "did you mean answer?")
	if s.Revision != filesOf("p.rego", policy, "tests.json", text).Digest() {
		t.Errorf("the text became %s", s.Files["tests.json"])
	}
}
