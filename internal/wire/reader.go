// Package wire reads and writes JSON without reflection. The generated codecs
// of both the guest SDK and the host depend on it, so it imports only those
// parts of the standard library that are small in a Wasm build.
package wire

import (
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Mode says how strict a Reader is.
type Mode int

const (
	// Tolerant skips unknown fields: a guest reads inputs from a newer host.
	Tolerant Mode = iota
	// Strict refuses unknown fields: the host reads an answer.
	Strict
	// Handwritten is Strict, but a scalar may be quoted or bare, as in YAML
	// that a person typed.
	Handwritten
)

// maxDepth keeps hostile nesting from exhausting the stack.
const maxDepth = 100

// Reader is a cursor over one JSON text. It keeps the first error, and all later
// calls return zero values, so callers check once, with End. The strings that
// it returns share memory with the text.
type Reader struct {
	src   string
	pos   int
	depth int
	mode  Mode
	err   *Error
	// maps are those that ReusedTextMap has made.
	maps      []map[string]string
	mapsInUse int
}

// NewReader starts at the beginning of src.
func NewReader(src string, mode Mode) *Reader {
	r := &Reader{mode: mode}
	r.Reset(src)
	return r
}

// Reset starts again, at the beginning of src.
func (r *Reader) Reset(src string) {
	r.src, r.pos, r.depth, r.err, r.mapsInUse = src, 0, 0, nil, 0
	if r.mode != Tolerant && !utf8.ValidString(src) {
		r.Fail("the text is not UTF-8")
	}
}

// End returns the first error, or one for text after the value.
func (r *Reader) End() error {
	r.Peek()
	if r.pos < len(r.src) {
		r.Fail("unexpected text after the value")
	}
	if r.err != nil {
		return r.err
	}
	return nil
}

// Fail records an error at the cursor, unless there is one already.
func (r *Reader) Fail(problem string) {
	if r.err == nil {
		r.err = &Error{Path: pathAt(r.src, r.pos), Problem: problem}
		r.pos = len(r.src)
	}
}

// Peek returns the first byte of the next token, or 0 at the end.
func (r *Reader) Peek() byte {
	for r.pos < len(r.src) {
		c := r.src[r.pos]
		if c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
		r.pos++
	}
	return 0
}

func (r *Reader) want(kind string) {
	r.Fail("want " + kind + ", got " + Kind(r.Peek()))
}

// Kind names the value that begins with c.
func Kind(c byte) string {
	switch {
	case c == '{':
		return "an object"
	case c == '[':
		return "a list"
	case c == '"':
		return "a string"
	case c == 't' || c == 'f':
		return "a boolean"
	case c == 'n':
		return "null"
	case c == '-' || isDigit(c):
		return "a number"
	case c == 0:
		return "the end of the text"
	}
	return "text that is not JSON"
}

func (r *Reader) word(w string) bool {
	if len(r.src)-r.pos >= len(w) && r.src[r.pos:r.pos+len(w)] == w {
		r.pos += len(w)
		return true
	}
	return false
}

// Null consumes a null if that is next. It is just small enough to be inlined.
func (r *Reader) Null() bool { return (r.pos >= len(r.src) || r.src[r.pos] != '"') && r.null() }

func (r *Reader) null() bool { return r.Peek() == 'n' && r.word("null") }

// Member steps to the next member of an object and returns its name, or leaves
// the object. It does the work of Open, More and Key in one call. Loop with:
//
//	for name, ok := r.Member('{'); ok; name, ok = r.Member(',')
func (r *Reader) Member(after byte) (name string, ok bool) {
	s, start := r.src, r.pos+2
	if start < len(s) && s[start-2] == after && s[start-1] == '"' && r.depth < maxDepth {
		for i := start; i+wordSize < len(s); i += wordSize {
			m := marks(wordAt(s, i))
			if m == 0 {
				continue
			}
			i += firstMark(m)
			if s[i] != '"' || s[i+1] != ':' {
				break
			}
			r.pos = i + 2
			if after == '{' {
				r.depth++
			}
			return s[start:i], true
		}
	}
	switch {
	case after == '{':
		ok = r.Open('{')
	case r.pos < len(s) && s[r.pos] == '}':
		r.pos++
		r.depth--
	default:
		ok = r.More('}')
	}
	if ok {
		name = r.Key()
	}
	return name, ok
}

// Open enters an object or a list, given its bracket, and reports whether it
// has a first member. Loop with:
//
//	for more := r.Open('{'); more; more = r.More('}')
func (r *Reader) Open(bracket byte) bool {
	if r.Peek() != bracket {
		r.want(Kind(bracket))
		return false
	}
	r.pos++
	if r.Peek() == bracket+2 { // in ASCII, each closing bracket is two after its opening one
		r.pos++
		return false
	}
	r.depth++
	if r.depth > maxDepth {
		r.Fail("nested deeper than " + strconv.Itoa(maxDepth) + " levels")
		return false
	}
	return true
}

// More reports whether another member follows, and else leaves the container.
func (r *Reader) More(closing byte) bool {
	switch r.Peek() {
	case ',':
		r.pos++
		return true
	case closing:
		r.pos++
		r.depth--
	default:
		r.want("a comma or " + string(rune(closing)))
	}
	return false
}

// Key reads a member's name and its colon.
func (r *Reader) Key() string {
	if r.Peek() != '"' {
		r.want("a field name")
		return ""
	}
	key := r.quoted()
	if r.Peek() != ':' {
		r.want("a colon")
		return ""
	}
	r.pos++
	return key
}

// Unknown deals with the value of a field that is not among known, which is a
// list separated by spaces.
func (r *Reader) Unknown(known string) {
	if r.mode == Tolerant {
		r.Skip()
	} else if r.err == nil {
		r.Fail("no such field")
		r.err.Known = known
	}
}

// Skip passes over one value and returns its text.
func (r *Reader) Skip() string {
	c := r.Peek()
	start := r.pos
	switch c {
	case '{':
		for more := r.Open('{'); more; more = r.More('}') {
			r.Key()
			r.Skip()
		}
	case '[':
		for more := r.Open('['); more; more = r.More(']') {
			r.Skip()
		}
	case '"':
		r.quoted()
	default:
		if !r.word("null") && !r.word("true") && !r.word("false") {
			r.number("a value")
		}
	}
	return r.src[start:r.pos]
}

// Text reads a string.
func (r *Reader) Text() string {
	if s, start := r.src, r.pos+1; start < len(s) && s[start-1] == '"' {
		for i := start; i+wordSize <= len(s); i += wordSize {
			m := marks(wordAt(s, i))
			if m == 0 {
				continue
			}
			i += firstMark(m)
			if s[i] != '"' {
				break
			}
			r.pos = i + 1
			return s[start:i]
		}
	}
	c := r.Peek()
	if c == '"' {
		return r.quoted()
	}
	if r.mode == Handwritten && (c == 't' || c == 'f' || c == '-' || isDigit(c)) {
		return r.Skip()
	}
	r.want("a string")
	return ""
}

// Bool reads true or false.
func (r *Reader) Bool() bool {
	r.Peek()
	if r.word("true") || (r.mode == Handwritten && r.word(`"true"`)) {
		return true
	}
	if !r.word("false") && (r.mode != Handwritten || !r.word(`"false"`)) {
		r.want("true or false")
	}
	return false
}

// quoted reads the string whose opening quote is at the cursor.
func (r *Reader) quoted() string {
	s, start := r.src, r.pos+1
	i := start
	for i < len(s) && s[i] != '"' && s[i] != '\\' && s[i] >= ' ' {
		i++
	}
	if i < len(s) && s[i] == '"' {
		r.pos = i + 1
		return s[start:i]
	}
	return r.unescape([]byte(s[start:i]), i)
}

func (r *Reader) unescape(out []byte, i int) string {
	const escapes, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	s := r.src
scan:
	for i < len(s) && s[i] >= ' ' {
		if s[i] == '"' {
			r.pos = i + 1
			return string(out)
		}
		if s[i] != '\\' {
			out = append(out, s[i])
			i++
			continue
		}
		if c, ok := unicodeEscape(s[i:]); ok {
			i += 6
			if low, ok := unicodeEscape(s[i:]); ok && utf16.DecodeRune(c, low) != utf8.RuneError {
				c = utf16.DecodeRune(c, low)
				i += 6
			}
			out = utf8.AppendRune(out, c)
			continue
		}
		for k := 0; k < len(escapes) && i+1 < len(s); k++ {
			if s[i+1] == escapes[k] {
				out = append(out, meanings[k])
				i += 2
				continue scan
			}
		}
		break
	}
	r.Fail("a string is cut short, or holds a bad escape or a control character")
	return ""
}

func unicodeEscape(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}
