package scaffold

import (
	"fmt"
	"regexp"
	"strings"
	"text/template"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// starter is a point's first rule: if the object at Meta has the label tier=gold, set Field.
type starter struct {
	// Type begins the names of the point's types in the SDKs.
	Point, Type, Does string
	Meta              string
	// Field's value is given in each language.
	Field, Rego, Go, Rust string
}

func starters() []starter {
	ranged := func(point, kind, does, text string) starter {
		return starter{point, kind, does, "namespace", "ranges", `[{"range": "` + text + `"}]`, `[]sdk.Range{{Range: "` + text + `"}}`,
			`vec![trimtab::Range { range: "` + text + `".into(), ..Default::default() }]`}
	}
	number := func(point, kind, does, meta, field, value string) starter {
		return starter{point, kind, does, meta, field, value, "new(int64(" + value + "))", value}
	}
	return []starter{
		{"storage.provision", "StorageProvision", "keeps its volumes when their claims go",
			"namespace", "reclaimPolicy", `"Retain"`, `new("Retain")`, `"Retain".into()`},
		{"quota.usage", "QuotaUsage", "is not charged", "namespace", "exempt", "true", "new(true)", "true"},
		number("eviction.pod", "EvictionPod", "has its pods leave a failed node after a minute", "namespace", "afterSeconds", "60"),
		{"eviction.zone", "EvictionZone", "is emptied slowly", "", "nodesPerSecond", "0.01", "new(0.01)", "0.01"},
		ranged("service.ip", "ServiceIP", "gets its addresses from one range", "10.96.8.0/24"),
		ranged("service.nodeport", "ServiceNodePort", "gets its node ports from one range", "31000-31099"),
		number("node.cidr", "NodeCIDR", "gets a larger range for its pods", "node", "maskSize", "23"),
		{"endpoints.select", "EndpointsSelect", "lets other modules leave a Service empty; try exclude and hints next",
			"namespace", "allowEmpty", "true", "new(true)", "true"},
		number("cronjob.run", "CronJobRun", "has its Jobs start half a minute late", "namespace", "delaySeconds", "30"),
		number("garbage.collect", "GarbageCollect", "outlives its owners by an hour", "object", "afterSeconds", "3600"),
		number("namespace.delete", "NamespaceDelete", "keeps its contents for an hour after it is deleted", "namespace", "afterSeconds", "3600"),
	}
}

func starterFor(point string) (starter, error) {
	var known []string
	for _, s := range starters() {
		known = append(known, s.Point)
		if s.Point == point {
			return s, nil
		}
	}
	return starter{}, fmt.Errorf("unknown point %q; %s", point, suggest.Hint(point, known))
}

func (s starter) files(language string) (files, error) {
	all := files{"module.yaml": moduleText, "tests.yaml": testsText}
	switch language {
	case inRego:
		all["policy.rego"] = regoText
	case inGo:
		all["main.go"] = goText
	case inRust:
		all["src/lib.rs"] = rustText
	}
	functions := template.FuncMap{
		"title": func(name string) string { return strings.ToUpper(name[:1]) + name[1:] },
		"snake": func(name string) string {
			return strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(name, "_$0"))
		},
	}
	for name, text := range all {
		var filled strings.Builder
		if err := template.Must(template.New(name).Funcs(functions).Parse(text)).Execute(&filled, s); err != nil {
			return nil, err
		}
		all[name] = filled.String()
	}
	return all, nil
}

const moduleText = `# Modules on a point are asked by highest priority, and the first to set a field wins.
priority: 0
# Anything here reaches the module, and can be edited without touching its code.
settings:
  favourite: gold
`

const testsText = `# These must pass before the engine serves the module. For a case from a live
# object: engine explain KIND/NAME --as-test
{{- define "input"}}{{if .Meta}}{{.Meta}}: {labels: {tier: {{else}}zone: {name: {{end}}{{end}}
{{- define "close"}}{{if .Meta}}}{{end}}}{{end}}
- name: the favourite gets an answer
  input:
    {{template "input" .}}gold{{template "close" .}}
  answer:
    {{.Field}}: {{.Rego}}

- name: any other is left to Kubernetes' rule
  input:
    {{template "input" .}}bronze{{template "close" .}}
  answer: {}
`

const subjectText = `{{if .Meta}}Any {{.Meta}} of the favourite tier{{else}}The favourite zone{{end}} {{.Does}}.`

const regoText = `package {{.Point}}

# ` + subjectText + `
# With no answer, Kubernetes' rule decides. print(input) shows in engine test.
answer := {"{{.Field}}": {{.Rego}}, "reason": "the favourite"} if {
	input.{{if .Meta}}{{.Meta}}.labels.tier{{else}}zone.name{{end}} == data.settings.favourite
}
`

const goText = `// This is a Trimtab module for {{.Point}}. engine test builds it.
package main

import "github.com/trimtab/trimtab/sdk"

// main never runs in a module, so init registers it.
func init() { sdk.Handle{{.Type}}(decide) }

func main() {}

type settings struct{ favourite string }

// Configure reads the settings of module.yaml. An error keeps the module from loading.
func (s *settings) Configure(v sdk.Value) error {
	v.Only("favourite")
	s.favourite = v.Get("favourite").Text("gold")
	return nil
}

// ` + subjectText + `
func decide(in *sdk.{{.Type}}Input, s *settings) (*sdk.{{.Type}}Answer, error) {
	if in.{{if .Meta}}{{title .Meta}}.Labels["tier"]{{else}}Zone.Name{{end}} != s.favourite {
		return nil, nil // Kubernetes' rule decides
	}
	return &sdk.{{.Type}}Answer{ {{- title .Field}}: {{.Go}}, Reason: "the favourite"}, nil
}
`

const rustText = `//! A Trimtab module for {{.Point}}. engine test builds it.
use trimtab::{Decision, {{.Type}}Answer, {{.Type}}Input};

trimtab::plugin!(decide);

/// The settings of module.yaml.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    favourite: String,
}

/// ` + subjectText + `
fn decide(input: &{{.Type}}Input, settings: &Settings) -> Decision<{{.Type}}Answer> {
    if input.{{if .Meta}}{{.Meta}}.labels.get("tier") != Some(&settings.favourite){{else}}zone.name != settings.favourite{{end}} {
        return Ok(None); // Kubernetes' rule decides
    }
    Ok(Some({{.Type}}Answer {
        {{snake .Field}}: Some({{.Rust}}),
        ..Default::default()
    }))
}
`

const cargoManifest = `[package]
name = "module"
version = "0.1.0"
edition = "2021"

[lib]
crate-type = ["cdylib"]

[dependencies]
serde = { version = "1", features = ["derive"] }
trimtab = { path = "trimtab" }

[profile.release]
lto = true
strip = true

[workspace]
`
