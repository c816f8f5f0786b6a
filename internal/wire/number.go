package wire

import (
	"strconv"
	"strings"
)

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
		i = digits(start)
		if i == start {
			return 0
		}
	}
	if i < len(s) && (s[i] == 'e' || s[i] == 'E') {
		start = i + 1
		if start < len(s) && (s[start] == '+' || s[start] == '-') {
			start++
		}
		i = digits(start)
		if i == start {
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

// Int reads a whole number, exactly. It takes 4.0 and 4e3 too, which is how languages
// with one number type print the results of arithmetic.
func (r *Reader) Int() int64 {
	s := r.number("a whole number")
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return n
	}
	n, err := strconv.ParseInt(plainDecimal(s), 10, 64)
	if err != nil {
		r.Fail("want a whole number within 64 bits, got " + s)
		return 0
	}
	return n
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
	s := r.number("a string, a number or a boolean")
	if !strings.ContainsAny(s, ".eE") {
		return s
	}
	plain := plainDecimal(s)
	if plain == "" {
		r.Fail(s + " is out of range")
	}
	return plain
}

// maxExponent covers every float64, and keeps 1e999999999 from being written out.
const maxExponent = 400

// plainDecimal writes a JSON number exactly, with no exponent and no needless
// zeros. It returns nothing if the exponent is out of range.
func plainDecimal(number string) string {
	sign, exponent := "", "0"
	if number[0] == '-' {
		sign, number = "-", number[1:]
	}
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		number, exponent = number[:e], number[e+1:]
	}
	whole, fraction, _ := strings.Cut(number, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	shift, err := strconv.Atoi(exponent)
	if err != nil || shift < -maxExponent || shift > maxExponent {
		return ""
	}

	beforePoint := len(digits) - len(fraction) + shift
	digits = strings.TrimRight(digits, "0")
	switch {
	case beforePoint <= 0:
		return sign + "0." + strings.Repeat("0", -beforePoint) + digits
	case beforePoint >= len(digits):
		return sign + digits + strings.Repeat("0", beforePoint-len(digits))
	}
	return sign + digits[:beforePoint] + "." + digits[beforePoint:]
}
