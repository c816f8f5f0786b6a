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
	text, err := plainText(content)
	return jsonAsYAML(text), err
}

// plainText turns a file as editors save it, into UTF-8 with LF line ends.
// UTF-16 needs its byte order mark. Revisions depend on the line ends.
func plainText(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("not text: %w", err)
	}
	// A second mark would go when the text is read again, and so change its revision.
	text = bytes.TrimLeft(text, "\ufeff")
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	n := 0
	for line := range bytes.Lines(text) {
		if n++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", n)
		}
	}
	return text, nil
}
