package source

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
)

// WithMode returns the source as a shadow, or as an active module. Where it can,
// it only adds or removes lines, so that there and back gives the same revision.
func (s *Source) WithMode(shadow bool, replaces string) (*Source, error) {
	want, err := s.Options()
	if err != nil || (want.Shadow == shadow && want.Replaces == replaces) {
		return s, err
	}
	want.Shadow, want.Replaces = shadow, replaces
	var mode string
	if shadow {
		mode = "mode: shadow\n"
	}
	if replaces != "" {
		mode += "replaces: " + strconv.Quote(replaces) + "\n"
	}
	name, text := s.only(optionsFile)
	edited := regexp.MustCompile(`(?m)^(mode|replaces):.*\n?`).ReplaceAllString(string(text), "")
	if edited != "" && edited[len(edited)-1] != '\n' {
		edited += "\n"
	}
	anew := fmt.Sprintf("priority: %d\nonError: %s\nsettings: %s\n", want.Priority, want.OnError, jsonAsYAML([]byte(want.Settings)))
	for _, text := range []string{edited + mode, anew + mode} {
		files := maps.Clone(s.Files)
		if delete(files, name); text != "" {
			files[cmp.Or(name, "module.yaml")] = []byte(text)
		}
		next, err := Read(files)
		if err != nil {
			return nil, err
		}
		if got, err := next.Options(); err == nil && got == want {
			return next, nil
		}
	}
	return nil, fmt.Errorf("%s: the mode cannot be changed in this file; set it there yourself", name)
}
