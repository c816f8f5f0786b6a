package artifact

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// jsonAsYAML rewrites a JSON text so that the YAML parser reads the same values
// on the same lines. It returns any other text as it is.
//
// The parser refuses or misreads some valid JSON: surrogate pairs, some raw characters
// in strings, leading tabs, long keys, a colon on the next line, and very large numbers.
func jsonAsYAML(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	tokens := regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*|\t`)
	return []byte(tokens.ReplaceAllStringFunc(string(text), func(token string) string {
		switch token[0] {
		case '\t':
			return " "
		case '"':
			return stringAsYAML(token)
		}
		return "!!float " + token
	}))
}

// stringAsYAML takes a JSON string, with its colon if it is a key.
func stringAsYAML(token string) string {
	end := strings.LastIndexByte(token, '"') + 1
	var value string
	_ = json.Unmarshal([]byte(token[:end]), &value) // the whole text is valid

	// Each of Go's escapes is one of YAML's too.
	quoted := strconv.QuoteToASCII(value)
	colon := token[end:]
	if colon == "" {
		return quoted
	}
	// An explicit key may be of any length, and on another line than its colon.
	return "? " + quoted + strings.ReplaceAll(colon, "\t", " ") + " "
}
