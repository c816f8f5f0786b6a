package trimtab

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEachLimitNamesATestThatExists(t *testing.T) {
	exists := map[string]bool{}
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range declaration.FindAllSubmatch(text, -1) {
			exists[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}

	_, table, found := strings.Cut(string(page), "| Test |\n|---|---|---|---|\n")
	if !found {
		t.Fatal("docs/limits.md has no table with a column of tests")
	}
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		names := regexp.MustCompile(`\bTest[A-Z]\w*`).FindAllString(row, -1)
		isHeading := strings.HasPrefix(row, "| **")
		if len(names) == 0 && !isHeading {
			t.Errorf("no test is named in %s", row)
		}
		for _, name := range names {
			if !exists[name] {
				t.Errorf("%s does not exist", name)
			}
		}
	}
}
