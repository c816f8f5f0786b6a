package cli

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// newRepository has two modules at different depths, and a library that one of them includes.
func newRepository(t *testing.T, more ...string) string {
	t.Helper()
	return write(t, t.TempDir(), append([]string{
		"common/tiers.rego", "package tiers\nis_gold(ns) if ns.labels.tier == \"gold\"",
		"storage/disks/keep/policy.rego", storagePackage + `answer.reclaimPolicy := "Retain" if data.tiers.is_gold(input.namespace)`,
		"storage/disks/keep/module.yaml", "include: [../../../common]",
		"storage/disks/keep/tests.yaml", "- {name: gold, input: {namespace: {labels: {tier: gold}}}, answer: {reclaimPolicy: Retain}}",
		"sizes/policy.rego", storagePackage + `answer.capacityBytes := 2 * input.claim.requestBytes`,
		"README.md", "# Policies",
		".git/hooks/policy.rego", "not Rego",
	}, more...)...)
}

func TestARepositoryHasModulesAtAnyDepth(t *testing.T) {
	root := newRepository(t, "common/tiers_test.rego", "package tiers\ntest_gold if is_gold({\"labels\": {\"tier\": \"gold\"}})")
	expectTest(t, 0, root, "keep@", "sizes@", "test_gold", "2 modules and 0 scenarios: 2 passed, 0 failed")

	packed := expect(t, 0, []string{"pack", root}, "name: keep", "name: sizes", "common.tiers.rego: |")
	if strings.Contains(packed, "tiers_test") {
		t.Error("a library's tests were copied into a module")
	}
	// The copy is part of the revision, so an edit of the library is an edit of the module.
	write(t, root, "common/tiers.rego", "package tiers\nis_gold(ns) if ns.labels.tier in {\"gold\", \"platinum\"}")
	if expect(t, 0, []string{"pack", root}) == packed {
		t.Error("an edit of the library changed nothing")
	}
}

func TestAModuleMayBeNamedVendorAndTestsMayHaveAFolder(t *testing.T) {
	root := newRepository(t,
		"vendor/module.yaml", "{}", "vendor/policy.rego", storagePackage+"answer := {}",
		"target/x/policy.rego", "not Rego",
		"test/tiers_test.rego", "package tests\ntest_plain if not data.tiers.is_gold({})")
	expectTest(t, 0, root, "vendor@", "test_plain", "3 modules")
}

func TestMistakesInARepositoryAreNamed(t *testing.T) {
	const options = "storage/disks/keep/module.yaml"
	for want, files := range map[string][]string{
		"would both be the module sizes":     {"more/sizes/policy.rego", storagePackage + "answer := {}"},
		"module.yaml:1: include: stat":       {options, "include: [../../../common, ../lost]"},
		"want a relative path":               {options, "include: [/etc]"},
		"has no Rego":                        {options, "include: [../../../common, ../../../README.md]"},
		"the module has that already":        {"storage/disks/keep/common.tiers.rego", "package other"},
		"common.tiers.rego:2: input.namesp":  {"common/tiers.rego", "package tiers\nis_gold(ns) if ns.lables.tier == \"gold\""},
		"did you mean storage.provision":     {"typo/policy.rego", "package storage.provison\nanswer := {}"},
		"sizes/scenarios.yaml would not run": {"sizes/scenarios.yaml", "[]"},
		"scenarios go in scenarios.yaml":     {"scenario.yaml", "[]"},
	} {
		expectTest(t, 2, newRepository(t, files...), want)
	}
}

func TestNothingIsPackedIfOneModuleFails(t *testing.T) {
	root := newRepository(t, "sizes/tests.yaml", "- {name: wrong, answer: {capacityBytes: 1}}")
	if out := expect(t, 1, []string{"pack", root}, `test "wrong" failed`); strings.Contains(out, "ConfigMap") {
		t.Errorf("it printed:\n%s", out)
	}
}

func TestAModuleThatWasCopiedWithoutItsLibraryDoesNotLoad(t *testing.T) {
	root := newRepository(t)
	must(t, os.RemoveAll(root+"/common"))
	expectTest(t, 2, root+"/storage/disks/keep", "include", "no such file")
}

func TestJUnitHasEveryCaseAndEveryModuleThatDoesNotLoad(t *testing.T) {
	root := newRepository(t,
		"sizes/tests.yaml", `- {name: "<a> & \"b\" \e", answer: {capacityBytes: 1}}`,
		"broken/policy.rego", storagePackage+"answer := {")
	out := expect(t, 2, []string{"test", root, "-o", "junit"})
	var report junitSuites
	must(t, xml.Unmarshal([]byte(out), &report))
	if want := (junitCounts{Tests: 3, Failures: 1, Errors: 1}); report.junitCounts != want {
		t.Errorf("got %+v, want %+v", report.junitCounts, want)
	}
	if failed := report.Suites[2].Cases[0]; !strings.HasPrefix(failed.Name, `<a> & "b"`) || !strings.Contains(failed.Failure.Text, "want 1") {
		t.Errorf("got %+v", failed)
	}
}

func TestANewRepositoryPassesItsTests(t *testing.T) {
	root := filepath.Join(t.TempDir(), "policies")
	out, err := run(t, "new", "--repo", root)
	must(t, err)
	expectTest(t, 0, root, "1 module and 1 scenario", "0 failed")
	script, err := os.Stat(root + "/pipeline")
	must(t, err)
	if script.Mode()&0o100 == 0 || !strings.Contains(out, ".github") {
		t.Errorf("the script has the mode %s, and it wrote %s", script.Mode(), out)
	}
}

func TestRefreshReplacesACopyOfTheSDKAndNothingElse(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	dir := starts(t, "--point=quota.usage", "--lang=go")
	own, err := os.ReadFile(dir + "/main.go")
	must(t, err)
	sdk, _ := filepath.Glob(dir + "/trimtab/sdk/*.go")
	write(t, dir, "trimtab/sdk/"+filepath.Base(sdk[0]), "package old", "trimtab/sdk/removed.go", "package old", ".schemas/module.json", "{}")
	expectTest(t, 2, dir)

	for _, want := range []string{"refreshed " + dir, "nothing is out of date"} {
		if out, err := run(t, "refresh", filepath.Dir(dir)); err != nil || !strings.Contains(out, want) {
			t.Errorf("want %q, got %v:\n%s", want, err, out)
		}
	}
	expect(t, 0, []string{"test", dir})
	if now, _ := os.ReadFile(dir + "/main.go"); !slices.Equal(own, now) || misfits(t, dir+"/.schemas/module.json", dir+"/tests.yaml") == nil {
		t.Error("it changed the module's own code, or left the old schema")
	}
}
