// Package truncate bounds text before it is stored, sent or logged.
// Modules quote tenants' text, and neither has a limit of its own.
package truncate

import (
	"fmt"
	"log/slog"
	"strings"
)

// The limits are in bytes.
const (
	// Reason is for a module's reason, which is stored in annotations.
	Reason = 512
	// Message is for an Event, a status or a refusal. It is the limit of an Event's note in events.k8s.io.
	Message = 1024
	// LogValue leaves room for a guest's stack trace.
	LogValue = 8192
)

const ellipsis = "..."

// Text returns at most limit bytes of valid UTF-8. It cuts out the middle,
// since a message that quotes a long value often ends with the cause.
func Text(text string, limit int) string {
	if len(text) > limit {
		tail := limit / 4
		head := limit - tail - len(ellipsis)
		text = text[:head] + ellipsis + text[len(text)-tail:]
	}
	return strings.ToValidUTF8(text, "")
}

// LogAttr is a ReplaceAttr for slog's handlers. It cuts any value that prints longer than LogValue.
func LogAttr(_ []string, attr slog.Attr) slog.Attr {
	kind := attr.Value.Kind()
	if kind != slog.KindString && kind != slog.KindAny {
		return attr
	}
	if text := fmt.Sprint(attr.Value.Any()); len(text) > LogValue {
		return slog.String(attr.Key, Text(text, LogValue))
	}
	return attr
}
