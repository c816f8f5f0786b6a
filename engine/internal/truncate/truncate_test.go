package truncate

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextKeepsBothEndsAndWholeCharacters(t *testing.T) {
	if got := Text("short", 20); got != "short" {
		t.Errorf("got %q", got)
	}
	for limit := 30; limit < 40; limit++ {
		got := Text("what: "+strings.Repeat("😀", 100)+": why", limit)
		if len(got) > limit || !utf8.ValidString(got) || !strings.HasPrefix(got, "what: ") || !strings.HasSuffix(got, ": why") {
			t.Errorf("at %d bytes, got %q", limit, got)
		}
	}
}

func TestEveryKindOfLogValueIsCut(t *testing.T) {
	var out strings.Builder
	long := strings.Repeat("x", 100_000)
	log := slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: LogAttr}))
	log.Info(long, "text", long, "error", errors.New(long), "list", []string{long}, "count", 3)
	if out.Len() > 5*LogValue || !strings.Contains(out.String(), `"count":3`) {
		t.Errorf("the line has %d bytes, and ends with %s", out.Len(), out.String()[out.Len()-40:])
	}
}
