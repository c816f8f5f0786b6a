package decision_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
	"github.com/trimtab/trimtab/engine/internal/sandbox/wasm"
	"github.com/trimtab/trimtab/sdk"
)

// checkout is the root of the repository.
const checkout = "../../../"

// patient is a timeout that a busy machine does not reach.
const patient = time.Minute

func newLoader(t testing.TB, timeout time.Duration) *decision.Loader {
	t.Helper()
	loader, err := decision.NewLoader(points.All(), wasm.Config{Timeout: timeout, MemoryLimit: decision.DefaultMemoryLimit})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(loader.Close)
	return loader
}

func request(name string, src *artifact.Source) decision.Request {
	return decision.Request{Name: name, Source: src, Hooks: guest.Hooks{Print: func(string) {}}}
}

// load leaves it to the caller, or its Set, to close the module.
func load(t testing.TB, loader *decision.Loader, name string, src *artifact.Source) *decision.Module {
	t.Helper()
	m, err := loader.Load(t.Context(), request(name, src))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func readFolder(t testing.TB, dir string) *artifact.Source {
	t.Helper()
	src, err := artifact.ReadFolder(t.Context(), dir, new(strings.Builder))
	if err != nil {
		t.Fatal(err)
	}
	return src
}

// sourceOf takes names and contents in turn.
func sourceOf(t testing.TB, pairs ...string) *artifact.Source {
	t.Helper()
	files := artifact.Files{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = []byte(pairs[i+1])
	}
	src, err := artifact.Read(files)
	if err != nil {
		t.Fatal(err)
	}
	return src
}

type (
	input  = sdk.StorageProvisionInput
	answer = sdk.StorageProvisionAnswer
)

// chain is a Set that serves storage.provision.
type chain struct {
	*decision.Set
	*decision.Point[input, answer]
}

func newChain(t testing.TB, observer decision.Observer) chain {
	set := decision.NewSet(observer)
	t.Cleanup(set.Close)
	return chain{set, decision.Serve(set, points.StorageProvision())}
}

func unobserved(decision.Record) {}

func unguarded(*answer) error { return nil }

func (c chain) ask(t testing.TB, in *input) (decision.Decision[answer], error) {
	return c.Decide(t.Context(), question("", in, unguarded))
}

func question(name string, in *input, guard func(*answer) error) decision.Question[input, answer] {
	return decision.Question[input, answer]{
		Subject: decision.Subject{Name: name},
		Input:   in,
		Guard:   guard,
		Effect:  func(a *answer) decision.Outcome { return a.Parameters },
	}
}

// goldClaim is an input of the usual size: about 900 bytes as JSON.
func goldClaim() *input {
	meta := func(name, namespace string) sdk.Meta {
		return sdk.Meta{Name: name, Namespace: namespace, UID: "6f1c1c0e-8a53-4b0e-9d53-0d6a1f6e2c11", CreationTimestamp: "2026-01-02T03:04:05Z"}
	}
	in := &input{
		Claim: sdk.Claim{
			Meta:         meta("data-web-0", "payments"),
			RequestBytes: 4 << 30,
			AccessModes:  []string{"ReadWriteOnce"},
			VolumeMode:   "Filesystem",
		},
		Namespace: meta("payments", ""),
		Class:     sdk.StorageClass{Meta: meta("fast", ""), Provisioner: "kubernetes.io/aws-ebs", ReclaimPolicy: "Delete"},
		Zones:     []string{"us-east-1a", "us-east-1b", "us-east-1c"},
	}
	in.Claim.Labels = map[string]string{"app": "web"}
	in.Claim.Annotations = map[string]string{"trimtab.dev/iops": "2000"}
	in.Namespace.Labels = map[string]string{"kubernetes.io/metadata.name": "payments", "tier": "gold"}
	in.Class.Parameters = map[string]string{"type": "io1", "iopsPerGB": "50", "zones": "us-east-1a, us-east-1b"}
	return in
}
