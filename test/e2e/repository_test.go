package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/pairs"
)

// setting returns the text of a module that sets one parameter.
func setting(key, value string) string {
	return rego(fmt.Sprintf("answer.parameters.%s := %q", key, value))["policy.rego"]
}

// twoModules returns a repository in which the modules a and b each set the parameter of their name to version.
func (w *world) twoModules(version string) string {
	return w.folder("policies", files{"a/policy.rego": setting("a", version), "more/b/policy.rego": setting("b", version)})
}

func (w *world) awaitParameters(d *driver, want files) {
	w.t.Helper()
	w.eventually(func() error {
		if got := w.request(d, w.claim("")).Parameters; fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("the parameters are %v; want %v", got, want)
		}
		return nil
	})
}

func TestARepositoryIsPreviewedAsAWhole(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	w.bound(w.claim("data"))
	w.cli(0, "push", w.folder("policies", files{"a/policy.rego": setting("x", "1"), "b/policy.rego": setting("y", "2")}))
	w.activate("stray", signing("hand"))

	// Each edit alone would change an outcome. Together, they only move two rules.
	swapped := w.folder("policies", files{"a/policy.rego": setting("y", "2"), "b/policy.rego": setting("x", "1")})
	w.cli(1, "diff", swapped+"/a")
	w.contains(w.cli(0, "diff", swapped).stdout, "2 changed, 0 removed")
	w.contains(w.cli(1, "diff", swapped, "--prune").stdout, "1 removed", "parameters.by")

	options := w.folder("a", files{"policy.rego": setting("x", "1"), "module.yaml": "{onError: skip, priority: 7}"})
	w.contains(w.cli(1, "diff", options).stdout, "priority changes from 0 to 7", "onError changes from the point's default to skip")
}

func TestARepositoryIsPushedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	first := w.twoModules("1")
	w.contains(w.cli(0, "push", first).stdout, "a@", "b@", "is Active")
	w.contains(w.cli(0, "push", first).stdout, "as it was")
	versions := func() (all string) {
		for _, cm := range w.stored("trimtab.dev/point") {
			all += cm.Name + "@" + cm.ResourceVersion + " "
		}
		return all
	}

	before := versions()
	for want, more := range map[string]files{
		"failed":                     {"z/policy.rego": setting("z", "2"), "z/tests.yaml": "- answer: {}"},
		"no engine runs quota.usage": {"z/policy.rego": "package quota.usage\nanswer := {}"},
	} {
		more["a/policy.rego"] = setting("a", "2")
		w.contains(w.cli(1, "push", w.folder("policies", more)).stderr, want, "nothing was pushed")
	}
	equal(w, "the ConfigMaps", before, versions())

	// Only the engine knows that it may not fetch z. By then a is rolled back, and b and c are broken. c has never served.
	w.cli(0, "push", w.folder("a", files{"policy.rego": setting("a", "bad")}))
	w.cli(0, "rollback", "a")
	for _, name := range []string{"b", "c"} {
		w.put(name, rego("answer := {"))
		w.awaitState(name, "Failed")
	}
	refused := w.publishedAt("oci://127.0.0.1:1/z", "z")
	for _, name := range []string{"a", "added", "b", "c"} {
		refused[name+"/policy.rego"] = setting(name, "2")
	}
	w.contains(w.cli(1, "push", w.folder("policies", refused)).stderr, "--module-registries", "the push is undone")
	w.cli(0, "wait", first, "--prune")
	w.awaitParameters(d, files{"a": "1", "b": "1"})
}

func TestAPushThatGetsNoVerdictIsUndone(t *testing.T) {
	t.Parallel()
	w, _, e := newStorageWorld(t)
	w.cli(0, "push", w.twoModules("1"))
	e.Kill()
	w.contains(w.cli(2, "push", w.twoModules("2"), "--timeout=100ms").stderr, "no verdict", "the push is undone")
	equal(w, "the text", setting("a", "1"), get(w, w.configMaps(), "a").Data["policy.rego"])
}

func TestAPushWhoseLastWriteIsLostIsUndone(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	w.cli(0, "push", w.twoModules("1"))
	w.kubeconfig = w.cluster.Kubeconfig
	p := w.proxy()
	var once sync.Once
	p.after.Store(new(func(request string) (delivered bool) {
		delivered = true
		if strings.HasPrefix(request, "PUT ") && strings.HasSuffix(request, "/configmaps/b") {
			once.Do(func() { delivered = false })
		}
		return delivered
	}))
	w.contains(w.cli(2, "push", w.twoModules("2"), p.flag).stderr, "push b", "the push is undone")
	w.cli(0, "wait", w.twoModules("1"))
	w.awaitParameters(d, files{"a": "1", "b": "1"})
}

func TestWaitSaysWhetherTheClusterServesExactlyTheseTexts(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	first, second := w.twoModules("1"), w.twoModules("2")
	w.contains(w.cli(2, "wait", first, "--timeout=1s").stderr, "has no such module")

	waited := make(chan outcome)
	go func() { waited <- w.command("", nil, "wait", second, "-n", w.home) }()
	w.kubectl(w.cli(0, "pack", first).stdout, "apply", "-f", "-")
	w.cli(0, "wait", first)
	w.kubectl(w.cli(0, "pack", second).stdout, "apply", "-f", "-")
	equal(w, "the exit status", 0, (<-waited).status)
	equal(w, "the parameters", files{"a": "2", "b": "2"}, w.request(d, w.claim("")).Parameters)
	w.contains(w.cli(2, "wait", first, "--timeout=1s").stderr, "has seen only the revision")
	w.contains(w.cli(2, "wait", second+"/a", "--prune", "--timeout=1s").stderr, "ConfigMap b is still there")

	w.cli(0, "rollback", "a")
	w.contains(w.cli(1, "wait", second).stderr, "is RolledBack")
	broken := rego("answer := {")
	w.put("a", broken)
	w.contains(w.cli(1, "wait", w.folder("a", broken)).stderr, "is Failed", "policy.rego:")

	// The status still says Active.
	w.must(e.Stop())
	w.contains(w.cli(2, "wait", second+"/more/b", "--timeout=1s").stderr, "no engine is running")
}

func TestAnApplyUndoesAllOfAPush(t *testing.T) {
	t.Parallel()
	for name, apply := range map[string][]string{
		"client-side": {"apply", "-f", "-"},
		"server-side": {"apply", "-f", "-", "--server-side"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, d, _ := newStorageWorld(t)
			inGit := files{"policy.rego": setting("by", "git")}
			original := w.folder("m", inGit)
			packed := w.cli(0, "pack", original).stdout
			w.kubectl(packed, apply...)
			w.cli(0, "wait", original)

			hotfix := w.folder("m", withFile(inGit, "hotfix.rego", setting("fix", "yes")))
			w.contains(w.cli(0, "push", hotfix).stderr, "another tool delivers m")
			health, _ := w.argoHealth(get(w, w.configMaps(), "m"))
			equal(w, "Argo CD's health", "Degraded", health)
			if _, err := w.cluster.Kubectl(w.ctx, packed, append([]string{"diff"}, apply[1:]...)...); err == nil {
				t.Error("kubectl diff is clean")
			}

			w.kubectl(packed, apply...)
			w.cli(0, "wait", original)
			equal(w, "the parameters", files{"by": "git"}, w.request(d, w.claim("")).Parameters)
			health, _ = w.argoHealth(get(w, w.configMaps(), "m"))
			equal(w, "Argo CD's health", "Healthy", health)
		})
	}
}

func TestAPushOverKustomizeEndsWithGitsNextEdit(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.activate("m-1", signing("git"), "trimtab.dev/module", "m")
	w.contains(w.cli(0, "push", w.folder("m", signing("push"))).stderr, "another tool delivers m, in ConfigMap m-1")
	w.awaitState("m-1", "Superseded")
	health, _ := w.argoHealth(get(w, w.configMaps(), "m-1"))
	equal(w, "Argo CD's health", "Degraded", health)

	w.activate("m-2", signing("edited"), "trimtab.dev/module", "m")
	awaitGone(w, w.configMaps(), "m")
	w.must(w.configMaps().DeleteCollection(w.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "trimtab.dev/module=m"}))
	e.awaitLog("module unloaded")
	equal(w, "who decides", "", w.decidingModule(d))
}

func TestPackedModulesLoadUnderANamePrefix(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	noise := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
	module := w.folder("m", withFile(signing("me"), "large.rego", fmt.Sprintf("package noise\n# %x\n", noise)))
	dir := w.folder("overlay", files{
		"kustomization.yaml": "{namePrefix: prod-, resources: [m.yaml]}",
		"m.yaml":             w.cli(0, "pack", module).stdout,
	})
	w.contains(w.kubectl("", "apply", "-k", dir), "prod-trimtab-part-")
	w.contains(w.cli(0, "wait", module).stdout, "m@")
	equal(w, "who decides", "me", w.decidingModule(d))

	// The commands know the module by its own name, and the next apply still undoes a push.
	edited := w.folder("m", signing("push"))
	w.contains(w.cli(1, "diff", edited).stdout, "takes the place of m@")
	w.contains(w.cli(0, "push", edited).stderr, "in ConfigMap prod-m")
	equal(w, "who decides after a push", "push", w.decidingModule(d))
	w.kubectl("", "apply", "-k", dir)
	w.cli(0, "wait", module, "--prune")
}

func TestExamplePolicyRepo(t *testing.T) {
	t.Parallel()
	w := worldWithAllPoints(t)
	w.kubectl("", "label", "namespace", w.name, "tier=gold")
	dir := w.folder("policies", nil)
	w.must(os.CopyFS(dir, os.DirFS(checkout+"/examples/policy-repo")))
	run := func(script string) string {
		t.Helper()
		output, err := w.runScript(dir, script)
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return output
	}
	w.contains(run(w.commandsOf("examples/policy-repo/README.md")), "batch-discount@", "tiers@", "is Active")
	w.contains(run("cat build/tests.xml"), `failures="0" errors="0"`, `<testsuite name="scenarios" tests="5"`)
	w.contains(run("cat build/diff.md"), "5 modules added", "`reclaimPolicy` | `Delete` | `Retain`")

	// An edit of the library changes the three modules that include it. Another module is removed.
	w.replaceIn(dir+"/lib/tiers.rego", `tier(namespace) == "gold"`, `tier(namespace) in {"gold", "platinum"}`)
	w.must(os.RemoveAll(dir + "/quota"))
	if output, err := w.runScript(dir, "./pipeline deliver"); err == nil || !strings.Contains(output, "pays half") {
		t.Errorf("it was delivered, although a scenario needs the module: %v\n%s", err, output)
	}
	w.must(os.Remove(dir + "/scenarios.yaml"))
	w.contains(run("./pipeline snapshot; ./pipeline diff; cat build/diff.md"), "3 changed, 1 removed and 1 unchanged")
	w.contains(run("./pipeline deliver"), "configmap/batch-discount pruned")
}

// BenchmarkRepository tests 50 modules that include one library, with ten cases each. Its peer runs the same cases as Rego tests.
func BenchmarkRepository(b *testing.B) {
	w := newWorld(b)
	const library = "package lib\ntier(namespace) := object.get(namespace.labels, \"tier\", \"standard\")\n"
	ours, peers := files{"lib/lib.rego": library}, files{"lib.rego": library}
	for m := range 50 {
		rules := fmt.Sprintf("\nanswer := {\"parameters\": {\"tier\": data.lib.tier(input.namespace), \"by\": \"m%d\"}}\n", m)
		ours[fmt.Sprintf("m%d/policy.rego", m)] = "package storage.provision" + rules
		ours[fmt.Sprintf("m%d/module.yaml", m)] = "include: [../lib]"
		peers[fmt.Sprintf("m%d.rego", m)] = fmt.Sprint("package m", m, rules)
		for c := range 10 {
			input := fmt.Sprintf(`{"namespace": {"labels": {"tier": "t%d"}}}`, c)
			answer := fmt.Sprintf(`{"parameters": {"tier": "t%d", "by": "m%d"}}`, c, m)
			ours[fmt.Sprintf("m%d/tests.yaml", m)] += "- input: " + input + "\n  answer: " + answer + "\n"
			peers[fmt.Sprintf("m%d.rego", m)] += fmt.Sprintf("test_%d if answer == %s with input as %s\n", c, answer, input)
		}
	}
	opa, err := controlplane.Binary(w.ctx, "opa", os.Stderr)
	w.must(err)
	side := func(name, dir, command, want string) pairs.Side {
		return pairs.Side{Name: name, Run: func() (map[string]float64, string) {
			start := time.Now()
			output, err := w.runScript(dir, command)
			w.must(err)
			w.contains(output, want)
			return map[string]float64{"s": time.Since(start).Seconds()}, ""
		}}
	}
	pairs.Compare(b, pairs.Rounds,
		side("opa test", w.folder("peer", peers), opa+" test .", "PASS: 500/500"),
		side("engine test", w.folder("policies", ours), "engine test .", "500 passed"))
}
