package cli

import (
	"strings"
	"testing"
)

func TestTestWarnsOfIgnoredRules(t *testing.T) {
	const header = "package storage.provision\n"
	dir := write(t, t.TempDir(), "policy.rego", header+"answer := {}", "limits", header+`answer.deny := "no"`)
	out, err := run(t, "test", dir)
	if err != nil || !strings.Contains(out, "warning: "+dir+"/limits: this looks like Rego") {
		t.Errorf("got %v:\n%s", err, out)
	}
}
