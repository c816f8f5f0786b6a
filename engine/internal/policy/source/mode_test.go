package source

import "testing"

func TestAShadowOfASourceHasItsOtherOptions(t *testing.T) {
	for text, sameAgain := range map[string]bool{
		"": true, "# why\npriority: 3\n\nsettings:\n  mode: fast\n": true, "settings: |\n  text\n": true,
		"priority: 3": false, `{"priority": 3, "settings": {"a": "b: c"}}`: false, "mode: active\nonError: skip\n": false,
		"---\npriority: 3\n...\n": false, "  priority: 3\n": false, "\"mode\": active\n": false,
	} {
		files := Files{"policy.rego": []byte("package p\n")}
		if text != "" {
			files["Module.yml"] = []byte(text)
		}
		plain, err := Read(files)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := plain.Options()
		shadow, err := plain.WithMode(true, "007")
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		back, err := shadow.WithMode(false, "")
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if got, _ := back.Options(); got != want || (sameAgain && back.Revision != plain.Revision) {
			t.Errorf("%q came back as %q", text, back.Files)
		}
		want.Shadow, want.Replaces = true, "007"
		if got, _ := shadow.Options(); got != want {
			t.Errorf("%q became %+v", text, got)
		}
	}
}
