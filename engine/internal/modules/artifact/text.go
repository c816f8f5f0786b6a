package artifact

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text prepares a YAML or JSON file that a person wrote for the YAML parser.
func Text(content []byte) ([]byte, error) {
	text, err := PlainText(content)
	return jsonAsYAML(text), err
}

// PlainText converts a text file to UTF-8 with LF line ends.
// UTF-16 needs its byte order mark. Revisions depend on the line ends.
func PlainText(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("not text: %w", err)
	}
	// Remove any further byte order marks. Otherwise the next read would remove one, and change the revision.
	text = bytes.TrimLeft(text, "\ufeff")
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", n)
		}
	}
	return text, nil
}
