package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func with(content files, name, text string) files {
	content = maps.Clone(content)
	content[name] = text
	return content
}

func TestRegoIsSwappedForWasmWithoutARestart(t *testing.T) {
	t.Parallel()
	w, d, e := usual(t, "--cache-dir="+shared.cluster.Dir+"/wasm")
	size := func() string { return w.bound(w.claim("", sized("4Gi"))).Spec.Capacity.Storage().String() }
	equal(w, "with no module", "4Gi", size())

	w.cli(0, "push", w.folder("sizes", rego(`answer := {"capacityBytes": input.claim.requestBytes * 2, "reason": "doubled"}`)))
	doubled := w.claim("", sized("4Gi"))
	pv := w.bound(doubled)
	equal(w, "with Rego", "8Gi", pv.Spec.Capacity.Storage().String())
	w.contains(pv.Annotations["trimtab.dev/decided-by"], `"module":"sizes"`, `"reason":"doubled"`, w.state("sizes", "Active").Active)
	w.event(w.name, doubled.Name, "Provisioning:", "sizes@", "doubled")

	// As a GitOps tool would: client-side apply, so the plugin must come in parts.
	packed := w.cli(0, "pack", checkout+"/plugins/volume-sizing", "--name=sizes").stdout
	w.kubectl("", "-n", w.home, "delete", "configmap", "sizes")
	w.kubectl(packed, "apply", "-f", "-")
	wasm := w.state("sizes", "Active")
	equal(w, "with Wasm", "5Gi", size())

	refused := w.cli(1, "push", w.folder("sizes", rego(`answer := {"deny": input.claim.nmae}`)))
	w.contains(refused.stderr, "sizes/policy.rego:3", "did you mean name?", wasm.Active[:12]+" goes on serving")
	equal(w, "after a bad edit", "5Gi", size())
	e.metric(`trimtab_module_reloads_total{module="sizes",result="success"} 2`)
	e.metric(`trimtab_module_reloads_total{module="sizes",result="failure"} 1`)
	e.metric(`trimtab_module_state{module="sizes",point="storage.provision",state="Failed"} 1`)

	// The history has parts of its own, so pruning the module's does no harm.
	w.must(e.Stop())
	w.kubectl(packed[:strings.LastIndex(packed, "---\n")], "delete", "-f", "-")
	w.engine(d.standIn("--cache-dir=" + w.wasmCache())...)
	equal(w, "after a restart", "5Gi", size())
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	w, d, _ := usual(t)
	good := signing("good")
	serving := w.activate("m", good).Active
	var bomb bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&bomb, gzip.BestSpeed)
	_, _ = zipper.Write(make([]byte, 65<<20))
	w.must(zipper.Close())

	for _, c := range []struct {
		name    string
		content files
		labels  []string
		want    []string
	}{
		{"a syntax error", rego("answer := {"), nil, []string{"m/policy.rego:"}},
		{"a misspelt field", rego(`answer := {"deny": "x"} if input.claim.lables.a`), nil, []string{"m/policy.rego:3", "did you mean labels?"}},
		{"v0 Rego", rego(`answer = {"deny": "x"} { true }`), nil, []string{"m/policy.rego:3", "v0"}},
		{"an unknown point", good, []string{"trimtab.dev/point", "storage.provison"},
			[]string{"trimtab.dev/point", "did you mean storage.provision?"}},
		{"another package", files{"policy.rego": "package quota.usage\nanswer := {}"}, nil, []string{"m/policy.rego", "storage.provision"}},
		{"a failing test", with(signing("other"), "tests.yaml", "- {name: signs, input: {}, answer: {parameters: {by: good}}}"),
			nil, []string{"m/tests.yaml:1", `"signs"`, `want "good", got "other"`}},
		{"truncated Wasm", files{"p.wasm": "\x00asm\x01\x00\x00\x00\x01\xff"}, nil, []string{"m/p.wasm", "truncated"}},
		{"a truncated archive", files{"p.wasm.gz": bomb.String()[:100]}, nil, []string{"m/p.wasm.gz", "truncated"}},
		{"a decompression bomb", files{"p.wasm.gz": bomb.String()}, nil, []string{"m/p.wasm.gz", "too large"}},
		{"a missing part", files{
			"p.wasm.zst.parts": `{"version":1,"parts":["` + strings.Repeat("a", 64) + `"]}`,
		}, nil, []string{"m/p.wasm.zst", "trimtab-part-aaaa", "missing"}},
		{"an unknown key in module.yaml", with(good, "module.yaml", "priorty: 1"), nil, []string{"m/module.yaml:1", "did you mean priority?"}},
		{"no code", files{"README.md": "hello"}, nil, []string{"*.rego or *.wasm"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := w.in(t)
			w.put("m", c.content, c.labels...)
			status := w.state("m", "Failed")
			w.contains(status.Message, c.want...)
			equal(w, "the active revision", serving, status.Active)
			equal(w, "the signer", "good", w.signer(d))
			equal(w, "after the revert", moduleStatus{"Active", serving, serving, ""}, w.activate("m", good))
		})
	}
}

func TestADeletedKeyTakesItsRulesAway(t *testing.T) {
	t.Parallel()
	w, d, _ := usual(t)
	one := rego(`answer.parameters.a := "1"`)
	w.activate("m", with(one, "more.rego", "package storage.provision\nanswer.parameters.b := \"2\""))
	equal(w, "with both files", files{"a": "1", "b": "2"}, w.request(d, w.claim("")).Parameters)
	w.activate("m", one)
	equal(w, "with one", files{"a": "1"}, w.request(d, w.claim("")).Parameters)
}

func TestModulesMergeAndFailAsTheyAsk(t *testing.T) {
	t.Parallel()
	w, d, e := usual(t)
	w.activate("a-low", rego(`answer := {"parameters": {"by": "low", "low": 1}, "fsType": "xfs"}`))
	w.activate("b-high", with(signing("high"), "module.yaml", "priority: 5"))
	tooSmall := rego(`answer := {"capacityBytes": 1}`)
	w.activate("c-wrong", with(tooSmall, "module.yaml", "onError: skip"))
	skipped := w.claim("")
	equal(w, "merged parameters", files{"by": "high", "low": "1"}, w.request(d, skipped).Parameters)
	w.event(w.name, skipped.Name, "ModuleFailed", "c-wrong@", "capacityBytes is 1", "going on without")
	e.metric(`trimtab_decisions_total{module="c-wrong",point="storage.provision",verdict="refused"} 1`)

	w.activate("c-wrong", tooSmall)
	held := w.claim("")
	w.event(w.name, held.Name, "ModuleFailed", "c-wrong@", "left as it is")
	equal(w, "requests for the held claim", 0, len(d.requestsFor(held)))
	w.activate("c-wrong", rego("answer := {}"))
	w.bound(held)
	for _, name := range []string{"depth", "adds_total", "retries_total", "queue_duration_seconds_count", "work_duration_seconds_count"} {
		e.metric(`workqueue_` + name + `{name="storage"} \d+`)
	}
}

func TestADeniedClaimIsAskedAgainWhenItsInputsChange(t *testing.T) {
	t.Parallel()
	w, _, _ := usual(t)
	w.activate("gate", rego(`answer := {"deny": "ask first"} if {
	not input.claim.annotations.ok
	not input.namespace.labels[input.claim.name]
}`))
	for name, change := range map[string]func(*pvc){
		"claim":     func(c *pvc) { w.edit(c, annotated("ok", "yes")) },
		"namespace": func(c *pvc) { w.kubectl("", "label", "namespace", w.name, c.Name+"=yes") },
	} {
		claim := w.claim(name)
		w.event(w.name, name, "ProvisioningDenied", "gate@", "ask first")
		change(claim)
		w.bound(claim)
	}
	claim := w.claim("modules")
	w.event(w.name, claim.Name, "ProvisioningDenied")
	equal(w, "the phase", corev1.ClaimPending, get(w, w.claims(), claim.Name).Status.Phase)
	w.activate("gate", rego("answer := {}"))
	w.bound(claim)
}

func TestOnlyDeletingTheConfigMapUnloadsAModule(t *testing.T) {
	t.Parallel()
	w, d, e := usual(t)
	w.activate("m", signing("first"))
	_, err := w.configMaps().Update(w.ctx, &corev1.ConfigMap{ObjectMeta: named("m"), Data: signing("second")}, metav1.UpdateOptions{})
	w.must(err)
	w.contains(w.state("m", "Active").Message, "warning", "label configmap m trimtab.dev/point=storage.provision")
	w.contains(w.cli(0, "status").stdout, "m ", "warning")
	w.must(e.Stop())
	e = w.engine(d.standIn()...)
	equal(w, "with the label lost, after a restart", "first", w.signer(d))

	deleted := time.Now()
	w.must(w.configMaps().Delete(w.ctx, "m", metav1.DeleteOptions{}))
	e.logs("module unloaded")
	if early := 10*time.Second - time.Since(deleted); early > 0 {
		t.Errorf("unloaded %s early", early)
	}
	equal(w, "once unloaded", "", w.signer(d))

	// Its history stays for a day, so it can come back broken.
	w.must(e.Stop())
	e = w.engine(d.standIn()...)
	create(w, w.configMaps(), &corev1.ConfigMap{ObjectMeta: named("m")})
	equal(w, "with an unlabelled ConfigMap of its name", "", w.signer(d))
	w.put("m", rego("answer := {"))
	w.state("m", "Failed")
	equal(w, "back and broken", "first", w.signer(d))

	w.must(w.configMaps().Delete(w.ctx, "m", metav1.DeleteOptions{}))
	e.logs("module unloaded")
	history := w.stored("trimtab.dev/store=history")[0]
	history.Data["history.json"] = regexp.MustCompile(`"deleted":"[^"]*"`).ReplaceAllString(history.Data["history.json"],
		`"deleted":"2020-01-01T00:00:00Z"`)
	w.must(errorOf(w.configMaps().Update(w.ctx, &history, metav1.UpdateOptions{})))
	gone(w, w.configMaps(), history.Name)
}

func TestTheNewestConfigMapOfAModuleIsItsText(t *testing.T) {
	t.Parallel()
	w, d, e := usual(t)
	asM := []string{"trimtab.dev/module", "m"}
	w.activate("m-zzz", signing("old"), asM...)
	serving := w.activate("m-aaa", signing("new"), asM...).Active
	w.contains(w.state("m-zzz", "Superseded").Message, "m-aaa")
	equal(w, "the signer", "new", w.signer(d))

	// A bad edit, and the older ones pruned.
	w.put("m-bad", rego("answer := {"), asM...)
	w.kubectl("", "-n", w.home, "delete", "configmap", "m-zzz", "m-aaa")
	equal(w, "the active revision", serving, w.state("m-bad", "Failed").Active)
	w.must(e.Stop())
	w.engine(d.standIn()...)
	equal(w, "after a restart", "new", w.signer(d))
}

func TestAModuleLoadsWhenItsLastPartArrives(t *testing.T) {
	t.Parallel()
	w, d, _ := usual(t)
	// Too random to compress into one ConfigMap.
	noise, random := make([]byte, 400_000), rand.New(rand.NewPCG(1, 2))
	for i := range noise {
		noise[i] = byte('a' + random.IntN(26))
	}
	var list struct{ Items []corev1.ConfigMap }
	dir := w.folder("big", with(signing("big"), "module.yaml", "settings: {noise: "+string(noise)+"}"))
	w.must(json.Unmarshal([]byte(w.cli(0, "pack", dir, "-o", "json").stdout), &list))
	if len(list.Items) != 3 {
		t.Fatalf("packed into %d ConfigMaps, want two parts and the module", len(list.Items))
	}
	create(w, w.configMaps(), &list.Items[0])
	create(w, w.configMaps(), &list.Items[2])
	w.contains(w.state("big", "Failed").Message, "part 2 of 2", list.Items[1].Name)
	create(w, w.configMaps(), &list.Items[1])
	w.state("big", "Active")
	equal(w, "the signer", "big", w.signer(d))
}

func TestAPointThatNoEngineRunsIsUnserved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir := w.folder("m", signing("m"))
	w.contains(w.cli(2, "push", dir, "--timeout=300ms").stderr, "no engine is running", "m is stored")
	w.engine()
	w.contains(w.cli(1, "push", dir).stderr, "Unserved", "--csi-address")

	var listed []struct{ Name, Point, State string }
	w.must(json.Unmarshal([]byte(w.cli(0, "status", "-o", "json").stdout), &listed))
	equal(w, "engine status", []struct{ Name, Point, State string }{{"m", "storage.provision", "Unserved"}}, listed)

	create(w, w.configMaps(), &corev1.ConfigMap{ObjectMeta: named("settings"), Data: files{"key": "precious"}})
	w.contains(w.cli(2, "push", dir, "--name=settings").stderr, "is not a module")
	equal(w, "the other ConfigMap", files{"key": "precious"}, get(w, w.configMaps(), "settings").Data)
}

func TestTheHistoryKeepsFiveRevisions(t *testing.T) {
	t.Parallel()
	w, _, _ := usual(t)
	var want []string
	for _, name := range strings.Fields("a b c d e f g") {
		want = append([]string{w.activate("m", signing(name)).Active}, want...)
	}
	var history struct{ Revisions []struct{ Revision string } }
	w.must(json.Unmarshal([]byte(w.stored("trimtab.dev/store=history")[0].Data["history.json"]), &history))
	var got []string
	for _, saved := range history.Revisions {
		got = append(got, saved.Revision)
	}
	equal(w, "the history", want[:5], got)
}

func TestTheStatusWarnsOfAnIgnoredFileThatLooksLikeRules(t *testing.T) {
	t.Parallel()
	w, _, _ := usual(t)
	content := with(signing("m"), "limits", "package storage.provision\n\nanswer.deny := \"no\"\n")
	w.contains(w.activate("m", content).Message, "warning", "limits")
	equal(w, "the message without that file", "", w.activate("m", signing("m")).Message)
}
