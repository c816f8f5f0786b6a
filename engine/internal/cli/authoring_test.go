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

func TestAnInputAndAConfigMayBeJSONAsPythonWritesIt(t *testing.T) {
	dir := write(t, t.TempDir(), "policy.rego", "package storage.provision\nanswer.reason := input.claim.name")
	files := write(t, t.TempDir(), "😀.json", `{"claim": {"name": "\ud83d\ude00"}}`)
	write(t, files, "config.json", `{"input": "`+files+`/\ud83d\ude00.json"}`)
	out, err := run(t, "eval", dir, "--config", files+"/config.json")
	if err != nil || !strings.Contains(out, `"reason": "😀"`) {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestEvalRefusesAnEmptyInput(t *testing.T) {
	dir := write(t, t.TempDir(), "policy.rego", "package storage.provision\nanswer := {}")
	input := write(t, t.TempDir(), "input.json", "\n") + "/input.json"
	if out, err := run(t, "eval", dir, "--input", input); err == nil || !strings.Contains(out, "input.json is empty") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestAPluginForTheFirstReleasesSDKStillBuildsAndRuns(t *testing.T) {
	out, err := run(t, "test", "../../../test/fixtures/v1/plugin", "--decision-timeout=1m")
	if err != nil || !strings.Contains(out, "1 passed, 0 failed") {
		t.Errorf("got %v:\n%s", err, out)
	}
}
