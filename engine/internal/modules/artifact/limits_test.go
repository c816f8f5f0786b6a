package artifact

import (
	"fmt"
	"strings"
	"testing"
)

func TestAliasesAreLimitedInAFileAsAWhole(t *testing.T) {
	first := "- {answer: {}, settings: &s " + strings.Repeat("x", 1<<20) + "}\n"
	cases := func(n int) error {
		_, err := mustRead(t, "p.rego", policy, "tests.yaml", first+strings.Repeat("- {answer: {}, settings: *s}\n", n)).Tests()
		return err
	}
	if err := cases(10); err != nil {
		t.Error(err)
	}
	wantError(t, cases(100), "tests.yaml:", "aliases expand too far")
}

// Each mapping comes to one key, but only after all those before it are read.
func TestAChainOfMergesIsLimited(t *testing.T) {
	var text strings.Builder
	key := strings.Repeat("k", 100)
	fmt.Fprintf(&text, "settings:\n- &m0 {%s: 0}\n", key)
	for i := range 2000 {
		fmt.Fprintf(&text, "- &m%d {%s: 0, <<: *m%d}\n", i+1, key, i)
	}
	_, err := mustRead(t, "p.rego", policy, "module.yaml", text.String()).Options()
	wantError(t, err, "module.yaml:", "aliases expand too far")
}

// Text that loaded and then counted as larger could not be restored from the history.
func TestTextIsMeasuredAsUTF8(t *testing.T) {
	_, err := Read(filesOf("p.rego", "\xff\xfe"+strings.Repeat("\x2d\x4e", maxText/2-1)))
	wantError(t, err, "p.rego:", "4 MiB together")
}
