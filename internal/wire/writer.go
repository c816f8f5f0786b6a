package wire

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// Field appends a member's prefix, such as `"name":`, after a comma unless it
// is the object's first.
func Field(b []byte, prefix string) []byte {
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	return append(b, prefix...)
}

// AppendText appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendText(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start, plain := 0, 0
	for ; plain+wordSize <= len(s); plain += wordSize {
		if w := wordAt(s, plain); marks(w)|w&highs != 0 {
			break
		}
	}
	for i := plain; i < len(s); i++ {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			continue
		}
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
				i += size - 1
				continue
			}
		}
		b = append(b, s[start:i]...)
		start = i + 1
		switch {
		case c >= utf8.RuneSelf:
			b = append(b, `\ufffd`...)
		case c < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			b = append(b, '\\', c)
		}
	}
	return append(append(b, s[start:]...), '"')
}

// AppendInt appends n.
func AppendInt(b []byte, n int64) []byte { return strconv.AppendInt(b, n, 10) }

// AppendFloat appends f. NaN and the infinities come out as text that is not
// JSON, so that the reader refuses them where they stand.
func AppendFloat(b []byte, f float64) []byte { return strconv.AppendFloat(b, f, 'f', -1, 64) }

// AppendBool appends v.
func AppendBool(b []byte, v bool) []byte { return strconv.AppendBool(b, v) }

// AppendList appends items; nil is the empty list.
func AppendList[T any](b []byte, items []T, item func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = item(b, items[i])
	}
	return append(b, ']')
}

// AppendMap appends m with its keys sorted, so that equal values give equal
// bytes; nil is the empty object.
func AppendMap[T any](b []byte, m map[string]T, value func([]byte, T) []byte) []byte {
	if len(m) == 0 {
		return append(b, "{}"...)
	}
	keys := make([]string, 0, 16)
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	b = append(b, '{')
	for i, key := range keys {
		if i > 0 {
			b = append(b, ',')
		}
		b = value(append(AppendText(b, key), ':'), m[key])
	}
	return append(b, '}')
}
