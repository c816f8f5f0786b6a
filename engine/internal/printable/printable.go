// Package printable escapes the characters with which text from modules and objects could control a terminal.
package printable

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Writer uses JSON's escapes, so JSON that passes through it means the same.
type Writer struct{ To io.Writer }

func (w Writer) Write(text []byte) (int, error) {
	var clean strings.Builder
	for _, r := range string(text) {
		if Escapes(r) {
			fmt.Fprintf(&clean, `\u%04x`, r)
		} else {
			clean.WriteRune(r)
		}
	}
	if _, err := io.WriteString(w.To, clean.String()); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Escapes reports whether a Writer would escape a character.
func Escapes(r rune) bool {
	return (unicode.IsControl(r) && r != '\n' && r != '\t') || unicode.Is(unicode.Bidi_Control, r) || r == 0xfffe || r == 0xffff
}
