package artifact

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func warnedOf(s *Source) (names []string) {
	for _, warning := range s.Warnings {
		name, _, _ := strings.Cut(warning, ":")
		names = append(names, name)
	}
	return names
}

func TestIgnoredFilesThatLookLikeRulesOrDataAreNamed(t *testing.T) {
	clean := mustRead(t, "p.rego", policy)
	for _, c := range []struct {
		name, content string
		warns         bool
	}{
		{"limits", "# limits\npackage storage.provision\n\nanswer.deny := \"no\"\n", true},
		{"limits", inUTF16("\ufeffpackage storage.provision\r\n", false), true},
		{"limits", "answer.deny := \"no\" if input.node\n", true},
		{"limits.reg", policy, true},
		{"limits.txt", policy, true},
		{".limits.rego", policy, true},
		{"plugin", "\x00asm\x01\x00\x00\x00", true},
		{"data.json", `{"limit": 1}`, true},
		{"Teams.YAML", "a: 1", true},
		{"data.json.gz", gzipped("{}"), true},
		{"teams.csv", "a,1", true},
		{"teams", `{"a": 1}`, true},
		{"tests", "- name: a", true},
		{"README.md", "# A module\n```\n" + policy + "```\n", false},
		{"main_test.go", "package main\n", false},
		{"LICENSE", "You may copy this\npackage as you like.\n", false},
		{"kustomization.yaml", "configMapGenerator: []", false},
		{".yamllint.yaml", "rules: {}", false},
		{"._p.rego", "\x00\x05", false},
	} {
		var want []string
		if c.warns {
			want = []string{c.name}
		}
		inFolder, err := ReadFolder(t.Context(), folderOf(t, "p.rego", policy, c.name, c.content), io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range []*Source{mustRead(t, "p.rego", policy, c.name, c.content), inFolder} {
			if !slices.Equal(warnedOf(got), want) || got.Revision != clean.Revision {
				t.Errorf("%s: got the warnings %q and the files %q", c.name, got.Warnings, got.Files.Names())
			}
		}
	}
}

func TestIgnoredFoldersThatHoldRulesOrDataAreNamed(t *testing.T) {
	dir := folderOf(t, "p.rego", policy)
	for link, target := range map[string]string{
		"lib":     folderOf(t, "helpers.rego", "package helpers\n"),
		"docs":    folderOf(t, "README.md", "x"),
		"..data":  folderOf(t, "p.rego", policy),
		"nowhere": filepath.Join(dir, "absent"),
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Rename(folderOf(t, "data.json", "{}"), filepath.Join(dir, "teams")); err != nil {
		t.Fatal(err)
	}
	got, err := ReadFolder(t.Context(), dir, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"lib/helpers.rego", "teams/data.json"}; !slices.Equal(warnedOf(got), want) {
		t.Errorf("got %q; want %q", got.Warnings, want)
	}
}
