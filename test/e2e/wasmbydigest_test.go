package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/test/csidriver"
)

// signingWasm is signing as the smallest Wasm module, which needs no compiler. name must be short.
func signingWasm(name string) string {
	const description, descriptionAt = `{"abi":1,"point":"storage.provision"}`, 48
	answer := fmt.Sprintf("%-*s", descriptionAt, `{"parameters":{"by":"`+name+`"}}`)
	number := func(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }
	sized := func(text string) string { return number(len(text)) + text }
	section := func(id string, items ...string) string { return id + sized(number(len(items))+strings.Join(items, "")) }
	body := func(code string) string { return sized("\x00" + code + "\x0b") }
	const i32Const, i64Const = "\x41", "\x42"
	return "\x00asm\x01\x00\x00\x00" +
		section("\x01", "\x60\x00\x01\x7e", "\x60\x01\x7f\x01\x7f", "\x60\x02\x7f\x7f\x01\x7e") + // types
		section("\x03", "\x00", "\x01", "\x02", "\x02") + // functions
		section("\x05", "\x00\x01") + // one page of memory
		section("\x07", sized("memory")+"\x02\x00", sized("trimtab_describe")+"\x00\x00", sized("trimtab_alloc")+"\x00\x01",
			sized("trimtab_configure")+"\x00\x02", sized("trimtab_decide")+"\x00\x03") +
		section("\x0a", body(i64Const+number(descriptionAt<<32|len(description))), body(i32Const+number(1024)),
			body(i64Const+number(0)), body(i64Const+number(len(answer)))) +
		section("\x0b", "\x00"+i32Const+"\x00\x0b"+sized(answer+description))
}

// publish uploads signingWasm, and returns a module that has only its line.
func (w *world) publish(r *ociRegistry, name string) files {
	w.t.Helper()
	dir := w.folder("m", files{"p.wasm": signingWasm(name)})
	return files{"module.yaml": w.loggedIn(r, 0, "publish", dir, "oci://"+r.host+"/policies/m:"+name).stdout}
}

func TestWasmIsPublishedAsAStandardArtifact(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.ociRegistry()
	repository := "oci://" + r.host + "/policies/m"
	line := w.publish(r, "one")["module.yaml"]
	equal(w, "the line of the tag", line, w.loggedIn(r, 0, "resolve", repository+":one").stdout)

	request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://"+r.host+"/v2/policies/m/manifests/one", http.NoBody)
	w.must(err)
	request.SetBasicAuth(registryUser, registryPassword)
	request.Header.Set("Accept", "application/vnd.oci.image.manifest.v1+json")
	response, err := http.DefaultClient.Do(request)
	w.must(err)
	defer response.Body.Close()
	var manifest struct {
		Config struct{ MediaType string }
		Layers []struct{ MediaType string }
	}
	w.must(json.NewDecoder(response.Body).Decode(&manifest))
	equal(w, "the media types", "{{application/vnd.wasm.config.v0+json} [{application/wasm}]}", fmt.Sprint(manifest))
	equal(w, "the line", "wasm: "+repository+"@"+response.Header.Get("Docker-Content-Digest")+"\n", line)

	tested := w.folder("m", files{"module.yaml": line, "tests.yaml": "- answer: {parameters: {by: one}}"})
	w.contains(w.loggedIn(r, 0, "test", tested).stdout, "1 passed")
	w.contains(w.cli(2, "test", tested).stderr, "wants credentials")
	w.contains(w.cli(2, "test", w.folder("m", files{"module.yaml": "wasm: " + repository + ":one"})).stderr, "engine resolve "+repository)

	// An edit of the code changes that one line, and is not delivered until it has.
	w.must(os.WriteFile(tested+"/p.wasm", []byte(signingWasm("one")), 0o644))
	packed := w.cli(0, "pack", tested).stdout
	w.must(os.WriteFile(tested+"/p.wasm", []byte(signingWasm("two")), 0o644))
	w.contains(w.cli(1, "pack", tested).stderr, "engine publish "+tested+" "+repository)
	w.contains(w.loggedIn(r, 1, "publish", tested, repository).stderr, "nothing was published")
	if strings.Contains(packed, "binaryData") {
		t.Errorf("pack printed the file:\n%s", packed)
	}
}

func TestARegistrysFaultFailsOnlyTheNewRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.ociRegistry()
	d := w.driver(csidriver.Options{})
	w.class(d.name, nil)
	flags := d.replaceSidecarFlags("--module-registries="+r.host+"/policies", "--module-pull-secret=pull", "--module-fetch-timeout=5s")
	e := w.engine(flags...)
	awaitFailure := func(cause string) {
		t.Helper()
		w.eventually(func() error {
			if message := w.awaitState("m", "Failed").Message; !strings.Contains(message, cause) {
				return fmt.Errorf("want %q in: %s", cause, message)
			}
			return nil
		})
	}

	// The engine tries again by itself, with the Secret as it is then.
	good := w.publish(r, "good")
	w.createPullSecret(r, "wrong")
	w.put("m", good)
	awaitFailure("401")
	w.createPullSecret(r, registryPassword)
	w.awaitState("m", "Active")

	for i, c := range []struct {
		cause string
		fault http.HandlerFunc
	}{
		{"503", func(to http.ResponseWriter, _ *http.Request) { to.WriteHeader(http.StatusServiceUnavailable) }},
		{"did not finish within 5s", func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }},
		{"other bytes", func(to http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(to, signingWasm("evil")) }},
		{"other bytes", func(to http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(to, strings.Repeat("x", 1<<16))
			}
		}},
	} {
		next := w.publish(r, fmt.Sprint("next", i))
		r.fault.Store(&c.fault)
		w.put("m", next)
		awaitFailure(c.cause)
		equal(w, "who decides", "good", w.decidingModule(d))
		w.activate("m", good)
		r.fault.Store(nil)
	}

	requests := r.requests.Load()
	w.put("m", files{"module.yaml": strings.Replace(good["module.yaml"], "/policies/", "/policies-of-others/", 1)})
	awaitFailure("add it to --module-registries")
	equal(w, "the requests to a repository that is not allowed", requests, r.requests.Load())

	// With the registry gone, a new process serves the revision, and takes an edit of its options and a rollback.
	w.activate("m", good)
	unseen := w.publish(r, "unseen")
	r.Kill()
	e.Kill()
	w.engine(flags...)
	equal(w, "who decides after a restart", "good", w.decidingModule(d))
	w.activate("m", files{"module.yaml": good["module.yaml"] + "priority: 1"})
	w.cli(0, "rollback", "m")
	w.contains(w.cli(0, "diff", w.folder("n", signing("masked"))).stdout, "It is added to m")
	w.put("m", unseen)
	awaitFailure("its Wasm cannot be fetched")
	equal(w, "who decides", "good", w.decidingModule(d))
}

func TestNoRegistryIsAllowedByDefault(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	r := w.ociRegistry()
	w.contains(w.loggedIn(r, 1, "push", w.folder("m", w.publish(r, "one"))).stderr, "add it to --module-registries")
}

// publishedAt returns a repository with one module, which has signingWasm and a line that names it in a repository.
// The commands need no registry for such a module, since its folder has the file.
func (w *world) publishedAt(repository, name string) files {
	w.t.Helper()
	r := w.ociRegistry()
	line := strings.Replace(w.publish(r, name)["module.yaml"], "oci://"+r.host+"/policies/m", repository, 1)
	return files{name + "/module.yaml": line, name + "/p.wasm": signingWasm(name)}
}
