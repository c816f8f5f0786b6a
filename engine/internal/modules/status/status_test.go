package status

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	got := Shorten("x" + strings.Repeat("é", 1<<20))
	if len(got) > maxMessage || !utf8.ValidString(got) || !strings.Contains(got, "é...é") {
		t.Errorf("got %.600q", got)
	}
}
