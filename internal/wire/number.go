package wire

import "strconv"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// numberLength returns the length of the JSON number that s begins with, or 0.
func numberLength(s string) int {
	digits := func(i int) int {
		for i < len(s) && isDigit(s[i]) {
			i++
		}
		return i
	}
	start := 0
	if s != "" && s[0] == '-' {
		start = 1
	}
	i := digits(start)
	if i == start || (s[start] == '0' && i > start+1) {
		return 0
	}
	if i < len(s) && s[i] == '.' {
		start = i + 1
		if i = digits(start); i == start {
			return 0
		}
	}
	if i < len(s) && (s[i] == 'e' || s[i] == 'E') {
		start = i + 1
		if start < len(s) && (s[start] == '+' || s[start] == '-') {
			start++
		}
		if i = digits(start); i == start {
			return 0
		}
	}
	return i
}

// IsNumber reports whether all of s is one JSON number.
func IsNumber(s string) bool { return s != "" && numberLength(s) == len(s) }

func (r *Reader) number(kind string) string {
	if r.Peek() == '"' && r.mode == Handwritten {
		s := r.quoted()
		if !IsNumber(s) {
			r.Fail("want " + kind + ", got " + strconv.Quote(s))
			return "0"
		}
		return s
	}
	n := numberLength(r.src[r.pos:])
	if n == 0 {
		r.want(kind)
		return "0"
	}
	r.pos += n
	return r.src[r.pos-n : r.pos]
}

// Int reads a whole number. It takes 4.0 and 4e3 too, which is how languages
// with one number type print the results of arithmetic.
func (r *Reader) Int() int64 {
	s := r.number("a whole number")
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return n
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || f <= -(1<<63) || f >= 1<<63 || f != float64(int64(f)) {
		r.Fail("want a whole number within 64 bits, got " + s)
		return 0
	}
	return int64(f)
}

// Float reads a number.
func (r *Reader) Float() float64 {
	s := r.number("a number")
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		r.Fail(s + " is out of range")
		return 0
	}
	return f
}

// Scalar reads a string, a number or a boolean as a string. Numbers come out in
// plain decimals, since the drivers that get them do not read 1e+06.
func (r *Reader) Scalar() string {
	switch r.Peek() {
	case '"':
		return r.quoted()
	case 't', 'f':
		return strconv.FormatBool(r.Bool())
	}
	start := r.pos
	s := r.number("a string, a number or a boolean")
	for i := range len(s) {
		if r.err == nil && s[i] != '-' && !isDigit(s[i]) {
			r.pos = start
			return strconv.FormatFloat(r.Float(), 'f', -1, 64)
		}
	}
	return s
}
