package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/trimtab/trimtab/test/controlplane"
)

const (
	registryUser, registryPassword = "author", "pass-word"
	// registryPasswordHash is the password's bcrypt, as htpasswd -B writes it.
	registryPasswordHash = "$2b$04$KQCf9M6ag3SamAob2ExTwOmMZBYWDVfFIWjvIuNvS/rHc0DcmXZn2"
)

// ociRegistry is CNCF Distribution, which wants a password. Its clients reach it through a proxy that can inject faults.
type ociRegistry struct {
	*controlplane.Process
	// host is the proxy's address.
	host string
	// dockerConfig is a folder with the config.json that docker login would write.
	dockerConfig string
	// fault, if it is set, answers the requests for blobs.
	fault    atomic.Pointer[http.HandlerFunc]
	requests atomic.Int64
}

func (w *world) ociRegistry() *ociRegistry {
	w.t.Helper()
	binary, err := controlplane.Binary(w.ctx, "registry", os.Stderr)
	w.must(err)
	address := w.loopback()
	dir := w.folder("registry", files{"htpasswd": registryUser + ":" + registryPasswordHash + "\n"})
	config := fmt.Sprintf("{version: 0.1, http: {addr: %q, relativeurls: true}, storage: {filesystem: {rootdirectory: %q}}, "+
		"auth: {htpasswd: {realm: test, path: %q}}}", address, dir, dir+"/htpasswd")
	w.must(os.WriteFile(dir+"/config.yaml", []byte(config), 0o600))

	r := &ociRegistry{}
	r.Process, err = controlplane.StartProcess("registry", binary, dir+"/log", []string{"OTEL_TRACES_EXPORTER=none"},
		"serve", dir+"/config.yaml")
	w.must(err)
	w.t.Cleanup(r.Kill)
	w.eventually(func() error {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			err = connection.Close()
		}
		return err
	})

	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	front := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if fault := r.fault.Load(); fault != nil && strings.Contains(request.URL.Path, "/blobs/") {
			(*fault)(response, request)
			return
		}
		forward.ServeHTTP(response, request)
	}))
	w.t.Cleanup(front.Close)
	r.host = front.Listener.Addr().String()

	login := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + registryPassword))
	r.dockerConfig = w.folder("docker", files{"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, login)})
	return r
}

// loggedIn is world.cli for a user who has logged in to the registry.
func (w *world) loggedIn(r *ociRegistry, status int, args ...string) outcome {
	w.t.Helper()
	return w.expectStatus(status, "", []string{"TRIMTAB_NAMESPACE=" + w.home, "DOCKER_CONFIG=" + r.dockerConfig}, args...)
}

func (w *world) createPullSecret(r *ociRegistry, password string) {
	w.t.Helper()
	w.kubectl(w.kubectl("", "create", "secret", "docker-registry", "pull", "-n", w.home, "--dry-run=client", "-o", "yaml",
		"--docker-server", r.host, "--docker-username", registryUser, "--docker-password", password), "apply", "-f", "-")
}
