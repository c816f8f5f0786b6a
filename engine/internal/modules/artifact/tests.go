package artifact

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab/trimtab/internal/wire"
)

// Test is one case of tests.yaml. The point's contract decodes Input and Answer.
type Test struct {
	Node
	Name          string
	Input, Answer Node
	// Settings is JSON that replaces the module's own, or empty.
	Settings  string
	WantError bool
	// ErrorText is what the error's message must contain, or empty.
	ErrorText string
}

// Tests parses tests.yaml, if there is one.
func (s *Source) Tests() ([]Test, error) {
	root, err := ParseYAML(s.only(testsFile))
	if err != nil || root.absent() {
		return nil, err
	}
	if root.node.Kind != yaml.SequenceNode {
		return nil, root.Errorf("want a list of cases, each beginning with: - name: ...")
	}
	tests := make([]Test, len(root.node.Content))
	for i, item := range root.node.Content {
		tests[i] = Test{Node: Node{root.file, item}, Name: fmt.Sprintf("case %d", i+1)}
		if err := tests[i].parse(); err != nil {
			return nil, err
		}
	}
	return tests, nil
}

func (t *Test) parse() error {
	fields, err := t.Fields("name", "input", "settings", "answer", "error")
	if err != nil {
		return err
	}
	t.Input, t.Answer = fields["input"], fields["answer"]
	err = errors.Join(
		fields["name"].Read("name", func(r *wire.Reader) { t.Name = r.Text() }),
		fields["settings"].Read("settings", func(r *wire.Reader) { t.Settings = r.Skip() }),
		fields["error"].Read("error", t.readError),
	)
	if err != nil {
		return err
	}
	if _, hasAnswer := fields["answer"]; hasAnswer == t.WantError {
		return t.Errorf("%q needs either answer ({} to abstain) or error (true, or a part of the message)", t.Name)
	}
	return nil
}

func (t *Test) readError(r *wire.Reader) {
	value := r.Skip()
	switch {
	case value == "true" || value == "false":
		t.WantError = value == "true"
	case json.Unmarshal([]byte(value), &t.ErrorText) != nil || t.ErrorText == "":
		r.Fail("want true, or a part of the error's message")
	default:
		t.WantError = true
	}
}
