package decision_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/internal/wire"
	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/pairs"
)

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper() // only now, since it is slow
		b.Fatal(err)
	}
}

// timed asks for two seconds, about claims that differ in name, and if sized in size too.
// Each side starts from the typed input and ends with a typed answer.
func timed(name string, sized bool, ask func(*input) answer) pairs.Side {
	return pairs.Side{Name: name, Run: func() (map[string]float64, string) {
		in, calls, start := goldClaim(), 0, time.Now()
		for ; time.Since(start) < 2*time.Second; calls++ {
			if in.Claim.Name = "data-web-" + strconv.Itoa(calls); sized {
				in.Claim.RequestBytes++
			}
			ask(in)
		}
		each, result := float64(time.Since(start).Microseconds())/float64(calls), ""
		for _, kind := range []string{"io1", "gp2"} { // the second is denied
			for _, size := range []int64{1, 4<<30 + 1, 1 << 40, 1 << 44} {
				in.Class.Parameters["type"], in.Claim.RequestBytes = kind, size
				got := ask(in)
				slices.Sort(got.RemoveParameters)
				result += fmt.Sprintln(got.Parameters, got.RemoveParameters, got.Zones, ptr.Deref(got.Deny, ""))
			}
		}
		return map[string]float64{"µs": each}, result
	}}
}

func inEngine(b *testing.B, name, dir string, sized bool) pairs.Side {
	loader := newLoader(b, decision.DefaultTimeout)
	c := newChain(b, unobserved)
	c.Swap("m", load(b, loader, "m", readFolder(b, checkout+dir)))
	return timed(name, sized, func(in *input) answer {
		decided, err := c.ask(b, in)
		if check(b, err); decided.Denial != "" {
			return answer{Deny: new(decided.Denial)}
		}
		return decided.Answer
	})
}

func BenchmarkDecisionBesideAnOPAServer(b *testing.B) {
	opa, err := controlplane.Binary(b.Context(), "opa", os.Stderr)
	check(b, err)
	port, err := controlplane.FreePort()
	check(b, err)
	dir, address := b.TempDir(), fmt.Sprint("127.0.0.1:", port)
	check(b, os.WriteFile(dir+"/data.json", []byte(`{"settings": {}}`), 0o644))
	server, err := controlplane.StartProcess("opa", opa, dir+"/log", nil,
		"run", "--server", "--addr", address, "--skip-version-check", "--log-level=error",
		checkout+"policies/aws-ebs/policy.rego", dir+"/data.json")
	check(b, err)
	defer server.Kill()
	// The server's client has the engine's own codec, so that the two differ only in the call.
	contract := points.StorageProvision()
	post := func(in *input) (none answer, _ error) {
		body := append(contract.AppendInput([]byte(`{"input":`), *in), '}')
		response, err := http.Post("http://"+address+"/v1/data/storage/provision/answer", "application/json", bytes.NewReader(body))
		if err != nil {
			return none, err
		}
		defer response.Body.Close()
		body, _ = io.ReadAll(response.Body) // half a reply does not parse
		r := wire.NewReader(string(body), wire.Strict)
		if !r.Open('{') || r.Key() != "result" {
			return none, fmt.Errorf("the server said %s", body)
		}
		result := contract.ReadAnswer(r)
		r.More('}')
		return result, r.End()
	}
	_ = wait.PollUntilContextTimeout(b.Context(), 50*time.Millisecond, patient, true, func(context.Context) (bool, error) {
		_, err = post(goldClaim())
		return err == nil, nil
	})
	check(b, err)
	pairs.Compare(b, pairs.Rounds, timed("OPA server", true, func(in *input) answer {
		reply, err := post(in)
		check(b, err)
		return reply
	}), inEngine(b, "Go guest", "plugins/aws-ebs", true), inEngine(b, "Rego, each size new", "policies/aws-ebs", true),
		inEngine(b, "Rego, one size", "policies/aws-ebs", false))
}

// onEncodingJSON builds a plugin with the SDK's codec swapped for the standard library's.
func onEncodingJSON(b *testing.B, dir string) []byte {
	original, err := filepath.Abs(checkout + "sdk/plugin.go")
	check(b, err)
	text, err := os.ReadFile(original)
	check(b, err)
	swapped := string(text)
	for old, edited := range map[string]string{
		"import (":                         "import (\n\tstd \"encoding/json\"",
		"in = decode(r)":                   "in = *new(In)",
		"err := r.End()":                   "err := std.Unmarshal([]byte(json), &in)",
		"return encode(out, *answer), nil": "return std.Marshal(answer)",
	} {
		if !strings.Contains(swapped, old) {
			b.Fatalf("sdk/plugin.go no longer has %q", old)
		}
		swapped = strings.Replace(swapped, old, edited, 1)
	}
	scratch := b.TempDir()
	check(b, os.WriteFile(scratch+"/plugin.go", []byte(swapped), 0o644))
	check(b, os.WriteFile(scratch+"/overlay.json", fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, scratch+"/plugin.go"), 0o644))
	cmd := exec.CommandContext(b.Context(), "go", "build", "-overlay", scratch+"/overlay.json",
		"-buildmode=c-shared", "-o", scratch+"/plugin.wasm", checkout+dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), os.Stderr
	check(b, cmd.Run())
	binary, err := os.ReadFile(scratch + "/plugin.wasm")
	check(b, err)
	return binary
}

func BenchmarkDecisionBesideAPlainGuest(b *testing.B) {
	decide := bareGuest(b, onEncodingJSON(b, "plugins/aws-ebs"), wazero.NewRuntimeConfig().WithCloseOnContextDone(true))
	pairs.Compare(b, pairs.Rounds, timed("encoding/json, cancellable", true, func(in *input) (out answer) {
		argument, _ := json.Marshal(in)
		check(b, json.Unmarshal(decide(argument), &out))
		return out
	}), inEngine(b, "Go guest", "plugins/aws-ebs", true))
}
