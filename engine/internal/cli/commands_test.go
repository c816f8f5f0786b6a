package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/modules/scaffold"
	"github.com/trimtab/trimtab/engine/internal/printable"
)

// run returns all that a command printed.
func run(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := Root()
	root.SetOut(printable.Writer{To: &out})
	root.SetErr(printable.Writer{To: &out})
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func misfits(t *testing.T, schemaFile, file string) error {
	t.Helper()
	var schema spec.Schema
	var document any
	for name, into := range map[string]any{schemaFile: &schema, file: &document} {
		text, err := os.ReadFile(name)
		must(t, err)
		must(t, yaml.Unmarshal(text, into))
	}
	return validate.AgainstSchema(&schema, document, strfmt.Default)
}

// starts makes a module outside the checkout, with no network, and tests it.
func starts(t *testing.T, flags ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "mine")
	for _, args := range [][]string{append([]string{"new", dir}, flags...), {"test", dir, "--decision-timeout=1m"}} {
		if out, err := run(t, args...); err != nil || strings.Contains(out, "no tests") {
			t.Fatalf("%v: %v\n%s", flags, err, out)
		}
	}
	schemas, _ := filepath.Glob(dir + "/.schemas/*.tests.json")
	must(t, misfits(t, schemas[0], dir+"/tests.yaml"))
	must(t, misfits(t, dir+"/.schemas/module.json", dir+"/module.yaml"))
	return dir
}

func TestEveryPointHasAStarterThatPasses(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	if len(app.Points()) != len(points.All()) {
		t.Fatal("a point is missing from its controller's Descriptor")
	}
	for _, point := range app.PointNames() {
		starts(t, "--point", point)
		starts(t, "--point", point, "--lang", "go")
	}
}

func TestEveryShippedModuleCanBeCopied(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	for _, name := range scaffold.Shipped() {
		starts(t, "--from", name)
	}
	must(t, errorOf(os.Stat(starts(t, "--from", "aws-ebs", "--lang", "go")+"/main.go")))
}

func errorOf[T any](_ T, err error) error { return err }

func TestNewRefusesAndWritesNothing(t *testing.T) {
	taken := write(t, t.TempDir(), "notes.txt", "mine")
	fresh := filepath.Join(t.TempDir(), "fresh")
	for want, args := range map[string][]string{
		"not empty":                  {taken, "--point", "quota.usage"},
		"did you mean quota.usage":   {fresh, "--point", "quota.use"},
		"did you mean zone-pause":    {fresh, "--from", "zone-paus"},
		"not shipped in that":        {fresh, "--from", "zone-pause", "--lang", "go"},
		"--lang \"c\"":               {fresh, "--point", "quota.usage", "--lang", "c"},
		"lower-case":                 {fresh + "_Two", "--point", "quota.usage"},
		"give --from and a shipped ": {fresh},
	} {
		if out, err := run(t, append([]string{"new"}, args...)...); err == nil || !strings.Contains(out, want) {
			t.Errorf("want %q, got %s", want, out)
		}
	}
	if left, _ := filepath.Glob(fresh + "*"); left != nil {
		t.Errorf("it wrote %v", left)
	}
}

func TestTheSchemasCatchSlips(t *testing.T) {
	dir := write(t, t.TempDir(), "module.yaml", "onerror: skip", "tests.yaml", "- {input: {claim: {lables: {}}}, answer: {}}")
	for file, schema := range map[string]string{"module.yaml": "module.json", "tests.yaml": "storage.provision.tests.json"} {
		if misfits(t, "../../../docs/schemas/"+schema, filepath.Join(dir, file)) == nil {
			t.Errorf("%s passed", file)
		}
	}
}

func TestAFailingTestShowsWhy(t *testing.T) {
	for language, c := range map[string]struct {
		file, old, edited string
		want              []string
	}{
		"rego": {"policy.rego", `"Retain", "reason": "the favourite"} if {`,
			`"Delete", "fsType": "xfs"} if {` + "\n" + `print("saw \u001b[2J", input.namespace.labels.tier)`,
			[]string{
				`saw \u001b[2J gold`,
				"\n        answer.fsType: want nothing, got \"xfs\"\n        answer.reclaimPolicy: want \"Retain\", got \"Delete\"\n",
			}},
		"go": {"main.go", "return nil, nil", `println("about to"); _ = in.Zones[3]`,
			[]string{"about to", "index out of range [3]", "main.decide(", "main.go:LINE"}},
	} {
		dir := starts(t, "--point=storage.provision", "--lang", language)
		text, err := os.ReadFile(filepath.Join(dir, c.file))
		must(t, err)
		write(t, dir, c.file, strings.Replace(string(text), c.old, c.edited, 1))
		before, _, _ := strings.Cut(string(text), c.old)
		line := strconv.Itoa(strings.Count(before, "\n") + 1)
		out, err := run(t, "test", dir, "--decision-timeout=1m")
		if err == nil || slices.ContainsFunc(c.want, func(part string) bool {
			return !strings.Contains(out, strings.Replace(part, "LINE", line, 1))
		}) {
			t.Errorf("want %q in:\n%s", c.want, out)
		}
	}
}

func TestEveryCommandHasAnExampleWhoseFlagsExist(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		// An example may also run other commands, on its other lines or in a pipe.
		own := regexp.MustCompile(cmd.CommandPath()+` [^|&\n]*`).FindAllString(cmd.Example, -1)
		for word := range strings.FieldsSeq(strings.Join(own, " ")) {
			if name, long := strings.CutPrefix(word, "--"); long && cmd.HasParent() && cmd.Flag(name) == nil {
				t.Errorf("%s has no %s", cmd.CommandPath(), word)
			}
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(Root())
}

func TestCompletion(t *testing.T) {
	for want, args := range map[string][]string{
		"endpoints.select": {"__complete", "new", "x", "--point", ""},
		"zone-pause":       {"__complete", "new", "x", "--from", ""},
		"FilterDirs":       {"__complete", "diff", ""},
	} {
		if out, err := run(t, args...); err != nil || !strings.Contains(out, want) {
			t.Errorf("%v: want %q in %s", args, want, out)
		}
	}
}
