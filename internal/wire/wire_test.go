package wire

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// anything reads a value as encoding/json does with UseNumber.
func anything(r *Reader) any {
	switch r.Peek() {
	case '{':
		return Map(r, anything)
	case '[':
		return List(r, anything)
	case '"':
		return r.Text()
	case 't', 'f':
		return r.Bool()
	}
	if r.Null() {
		return nil
	}
	return json.Number(r.Skip())
}

func FuzzReaderAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e+3,true,false,null],"a long enough key":{"":"and a long enough value"},"z":{}}`,
		" {\t\"a\" :\r\n[ ] , \"b\" : { } } ", `{"key with \"quotes\" in it":"and \\ a backslash","b":"        !#"}`,
		`"\u00e9\ud83d\ude00\ud83d \ude00\/\b\f\n\r\té"`, `"\u+123"`, `"\x"`, "\"0123456789\n\"", `"open`, "\"\xff\"",
		`{"a":1,}`, `{,"aaaaaaaaaaaa":1}`, `{"aaaaaaaaaaaa":1{"bbbbbbbbbbbb":2}`, `{"aaaaaaaaaaaa" 1}`, `[1,]`, `[1}`, `{"a":1]`,
		`01`, `1.`, `-`, `1e`, `.5`, `nul`, `nullx`, `1 2`, "1\x00", ``,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		reader, skipper := NewReader(text, Strict), NewReader(text, Strict)
		got, _ := anything(reader), skipper.Skip()
		err := reader.End()
		if (err == nil) != (skipper.End() == nil) {
			t.Fatalf("reading gave %v, and skipping %v", err, skipper.End())
		}
		if err != nil && strings.Contains(err.Error(), "nested deeper") {
			return
		}
		if valid := json.Valid([]byte(text)) && utf8.ValidString(text); valid != (err == nil) {
			t.Fatalf("valid is %v, and the error is %v", valid, err)
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); err == nil && (decoder.Decode(&want) != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}

func FuzzTextSurvivesWriting(f *testing.F) {
	for _, seed := range []string{
		"", "plain and longer than a word", "01234567\"\\\x00\x1f\x7f", "01234567é😀\ufffd", "01234567\xff\xc3234567",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		written := AppendText(nil, text)
		var got string
		if err := json.Unmarshal(written, &got); err != nil || !utf8.Valid(written) || got != string([]rune(text)) {
			t.Fatalf("wrote %q, which reads as %q, %v", written, got, err)
		}
	})
}

func TestMarksFindsTheFirstSpecialByte(t *testing.T) {
	special := func(c byte) bool { return c < ' ' || c == '"' || c == '\\' }
	for pair := range 1 << 16 {
		for at := range wordSize - 1 {
			word := []byte("abcdefgh")
			word[at], word[at+1] = byte(pair), byte(pair>>8)
			want := 0
			for want < wordSize && !special(word[want]) {
				want++
			}
			if got := firstMark(marks(wordAt(string(word), 0))); got != want {
				t.Fatalf("%q: got %d, want %d", word, got, want)
			}
		}
	}
}

func TestScalars(t *testing.T) {
	asInt := func(r *Reader) any { return r.Int() }
	asFloat := func(r *Reader) any { return r.Float() }
	asBool := func(r *Reader) any { return r.Bool() }
	asText := func(r *Reader) any { return r.Text() }
	asScalar := func(r *Reader) any { return r.Scalar() }
	for _, c := range []struct {
		text string
		mode Mode
		read func(*Reader) any
		want any // nil for an error
	}{
		{"9223372036854775807", Strict, asInt, int64(math.MaxInt64)},
		{"9223372036854775808", Strict, asInt, nil},
		{"-9223372036854775809", Strict, asInt, nil},
		{"4.0", Strict, asInt, int64(4)},
		{"4e3", Strict, asInt, int64(4000)},
		{"4.5", Strict, asInt, nil},
		{"9007199254740993.0", Strict, asInt, int64(9007199254740993)},
		{"-9.223372036854775808E+18", Strict, asInt, int64(math.MinInt64)},
		{"4503599627370497.5", Strict, asInt, nil},
		{"1e-999", Strict, asInt, nil},
		{"1e99999999999999999999", Strict, asInt, nil},
		{"-0.0e999", Strict, asInt, int64(0)},
		{"9007199254740993.0", Strict, asScalar, "9007199254740993"},
		{"-0.01250e-1", Strict, asScalar, "-0.00125"},
		{"1250e-2", Strict, asScalar, "12.5"},
		{"1e999", Strict, asScalar, nil},
		{`"4"`, Strict, asInt, nil},
		{`"4"`, Handwritten, asInt, int64(4)},
		{`"4Gi"`, Handwritten, asInt, nil},
		{"0.25", Strict, asFloat, 0.25},
		{"1e999", Strict, asFloat, nil},
		{`"true"`, Strict, asBool, nil},
		{`"false"`, Handwritten, asBool, false},
		{"1.10", Strict, asText, nil},
		{"1.10", Handwritten, asText, "1.10"},
		{"1e+06", Strict, asScalar, "1000000"},
		{"12345678901234567890", Strict, asScalar, "12345678901234567890"},
		{"true", Strict, asScalar, "true"},
		{"null", Strict, asScalar, nil},
		{"[]", Strict, asScalar, nil},
	} {
		r := NewReader(c.text, c.mode)
		got := c.read(r)
		if err := r.End(); (err != nil) != (c.want == nil) || (err == nil && got != c.want) {
			t.Errorf("%s in mode %d: got %#v, %v; want %#v", c.text, c.mode, got, err, c.want)
		}
	}
}

func TestAnErrorSaysWhere(t *testing.T) {
	r := NewReader(`{"fine":["x,]}"],"zones":["a", 7],"after":[]}`, Strict)
	Map(r, func(r *Reader) []string { return List(r, (*Reader).Text) })
	if err := r.End(); err == nil || err.Error() != "zones[1]: want a string, got a number" {
		t.Errorf("got %v", err)
	}
}

func TestUnknownFields(t *testing.T) {
	for mode, refused := range map[Mode]bool{Tolerant: false, Strict: true, Handwritten: true} {
		r := NewReader(`{"novel":{"a":[null]}}`, mode)
		for _, ok := r.Member('{'); ok; _, ok = r.Member(',') {
			r.Unknown("one two")
		}
		fault, failed := errors.AsType[*Error](r.End())
		if failed != refused || (failed && (fault.Known != "one two" || fault.Place("answer") != "answer.novel")) {
			t.Errorf("mode %d: got %#v", mode, fault)
		}
	}
}

func TestNestingIsBoundedAndLengthIsNot(t *testing.T) {
	for text, wantError := range map[string]bool{
		strings.Repeat("[", 1<<20):                                         true,
		strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200):      true,
		"[" + strings.Repeat(`{"a":{"b":[1]},"c":{}},`, 2*maxDepth) + "1]": false,
	} {
		r := NewReader(text, Strict)
		if anything(r); (r.End() != nil) != wantError {
			t.Errorf("%.20s: got %.80v", text, r.End())
		}
	}
}

func TestMapsAreWrittenSorted(t *testing.T) {
	list := func(b []byte, items []int64) []byte { return AppendList(b, items, AppendInt) }
	if got := string(AppendMap(nil, map[string][]int64{"c": nil, "a": {1, -2}, "b": {}}, list)); got != `{"a":[1,-2],"b":[],"c":[]}` {
		t.Errorf("got %s", got)
	}
}
