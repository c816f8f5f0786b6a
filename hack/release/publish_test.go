package main

import (
	"archive/tar"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const (
	checkout = "../.."
	version  = "v0.0.1-test"
)

func TestMakePublishPushesAChartThatNamesTheImage(t *testing.T) {
	local := startRegistry(t)
	mustRun(t, "make", "publish", "VERSION="+version, "REGISTRY="+local.address, "ARCH="+runtime.GOARCH)

	helm := fetchHelm(t)
	chart := []string{"oci://" + local.address + "/charts/trimtab", "--version=0.0.1-test", "--plain-http"}
	metadata := mustRun(t, helm, append([]string{"show", "chart"}, chart...)...)
	for _, want := range []string{"\nversion: 0.0.1-test\n", "\nappVersion: " + version + "\n"} {
		if !strings.Contains(metadata, want) {
			t.Errorf("the chart lacks %q:\n%s", want, metadata)
		}
	}
	image := local.address + "/trimtab:" + version
	manifests := mustRun(t, helm, append([]string{"template", "trimtab", "--kube-version=1.34.0"}, chart...)...)
	if !strings.Contains(manifests, `image: "`+image+`"`) {
		t.Errorf("the chart does not run %s:\n%s", image, manifests)
	}
	if engine := pullEngine(t, image, runtime.GOARCH); !strings.HasPrefix(engine, "\x7fELF") {
		t.Errorf("/engine is not a program: it starts with %.20q", engine)
	}
}

func TestOneTagServesBothArchitectures(t *testing.T) {
	local := startRegistry(t)
	architectures := []string{"amd64", "arm64"}
	must(t, prebuilt(t, version, architectures).publish(local.address, architectures))

	for _, arch := range architectures {
		if got := pullEngine(t, local.address+"/trimtab:"+version, arch); got != arch {
			t.Errorf("a node with %s gets the engine for %q", arch, got)
		}
	}
}

func TestARegistryNeedsAHostAndLowerCase(t *testing.T) {
	for _, registry := range []string{"", "example", "127.0.0.1:5000/Example"} {
		tag, err := imageTag(registry, version)
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("REGISTRY is %q", registry)) {
			t.Errorf("%q gives %s, %v", registry, tag, err)
		}
	}
}

func TestAFailedReleasePushesNothing(t *testing.T) {
	local := startRegistry(t)
	for _, test := range []struct{ name, version, arch, want string }{
		{"a version that is not semantic", "v1", "amd64", `VERSION is "v1", which a chart cannot have`},
		{"a build that fails", version, "z80", "build for linux/z80"},
	} {
		t.Run(test.name, func(t *testing.T) {
			err := prebuilt(t, test.version, []string{"amd64"}).publish(local.address, []string{"amd64", test.arch})
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v; want %s", err, test.want)
			}
			if n := local.requests.Load(); n != 0 {
				t.Errorf("the registry got %d requests", n)
			}
		})
	}
}

// prebuilt returns a release whose engines are already in its scratch folder, because a cross-compile takes minutes.
// Each engine holds only the name of its architecture.
func prebuilt(t *testing.T, version string, architectures []string) release {
	t.Helper()
	top, err := filepath.Abs(checkout)
	must(t, err)
	r := release{checkout: top, scratch: t.TempDir(), version: version, helm: fetchHelm(t)}
	for _, arch := range architectures {
		must(t, os.WriteFile(r.enginePath("linux", arch), []byte(arch), 0o755))
	}
	return r
}

type localRegistry struct {
	address  string // with a path, as in ghcr.io/example
	requests atomic.Int64
}

// startRegistry serves a registry that wants a password, and stores the password as docker login would.
func startRegistry(t *testing.T) *localRegistry {
	t.Helper()
	local := &localRegistry{}
	credentials := base64.StdEncoding.EncodeToString([]byte("publisher:password"))
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		local.requests.Add(1)
		if request.Header.Get("Authorization") != "Basic "+credentials {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	local.address = host + "/example"

	dir := t.TempDir()
	config := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, credentials)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())
	t.Setenv("HELM_CACHE_HOME", t.TempDir())
	return local
}

// pullEngine returns /engine from the image that a node with the architecture would pull.
func pullEngine(t *testing.T, reference, arch string) string {
	t.Helper()
	tag, err := name.NewTag(reference)
	must(t, err)
	found, err := remote.Get(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
	must(t, err)
	if !found.MediaType.IsIndex() {
		t.Fatalf("%s is a %s; want an index", reference, found.MediaType)
	}
	image, err := found.Image()
	must(t, err)
	config, err := image.ConfigFile()
	must(t, err)
	if config.Architecture != arch {
		t.Errorf("the image for %s says that it is for %s", arch, config.Architecture)
	}

	layers := mutate.Extract(image)
	defer layers.Close()
	files := tar.NewReader(layers)
	_, err = files.Next()
	must(t, err)
	engine, err := io.ReadAll(files)
	must(t, err)
	return string(engine)
}

func fetchHelm(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(mustRun(t, "go", "run", "./test/controlplane/cmd/fetch", "helm"))
}

// mustRun returns the standard output of a command, which it runs at the top of the repository.
func mustRun(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = checkout, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &stderr)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
