package suggest

import (
	"strings"
	"testing"
)

func TestHint(t *testing.T) {
	known := []string{"priority", "onError", "zone", "zones"}
	const all = "there are: priority, onError, zone, zones"
	for name, want := range map[string]string{
		"prority": "did you mean priority?", "ON_ERROR": "did you mean onError?", "zoness": "did you mean zones?",
		"colour": all, "": all, strings.Repeat("x", 1<<20): all,
	} {
		if got := Hint(name, known); got != want {
			t.Errorf("%.20q: got %q, want %q", name, got, want)
		}
	}
}
