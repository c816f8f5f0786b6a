package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// proxy stands between an engine and the API server, to stop it at an exact
// request or to make its caches stale.
type proxy struct {
	// flag points an engine at the proxy.
	flag   string
	server *httptest.Server
	// before may refuse a request. after sees one that the server has done, and
	// may lose the answer. Both get "METHOD path".
	before, after atomic.Pointer[func(request string) (pass bool)]
	// observe sees the headers of each response.
	observe atomic.Pointer[func(request string, response http.Header)]

	mu     sync.Mutex
	writes []string
	// stalled has, for a resource, a channel that its watches wait on.
	stalled map[string]chan struct{}
}

func (w *world) proxy() *proxy {
	w.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", w.kubeconfig)
	w.must(err)
	transport, err := rest.TransportFor(config)
	w.must(err)
	target, err := url.Parse(config.Host)
	w.must(err)
	p := &proxy{stalled: map[string]chan struct{}{}}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     roundTripper(func(r *http.Request) (*http.Response, error) { return p.forward(transport, r) }),
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	})
	p.server = server
	w.t.Cleanup(server.Close)
	kubeconfig := filepath.Join(w.dir, "proxied")
	w.must(os.WriteFile(kubeconfig, []byte("current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]\n"), 0o600))
	p.flag = "--kubeconfig=" + kubeconfig
	return p
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *proxy) forward(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	request := r.Method + " " + r.URL.Path
	if hook := p.before.Load(); hook != nil && !(*hook)(request) {
		return nil, io.ErrClosedPipe
	}
	if r.Method != http.MethodGet {
		p.mu.Lock()
		p.writes = append(p.writes, request)
		p.mu.Unlock()
	}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if hook := p.observe.Load(); hook != nil {
		(*hook)(request, response.Header)
	}
	if hook := p.after.Load(); hook != nil && !(*hook)(request) {
		_ = response.Body.Close()
		return nil, io.ErrClosedPipe
	}
	if r.URL.Query().Get("watch") == "true" {
		response.Body = &stallingBody{ReadCloser: response.Body, proxy: p, request: r}
	}
	return response, nil
}

// written counts the writes so far whose "METHOD path" has part.
func (p *proxy) written(part string) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, request := range p.writes {
		if strings.Contains(request, part) {
			count++
		}
	}
	return count
}

// stall holds back a resource's watch events until resume is called.
func (p *proxy) stall(resource string) (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gate := make(chan struct{})
	p.stalled[resource] = gate
	return func() { close(gate) }
}

type stallingBody struct {
	io.ReadCloser
	proxy   *proxy
	request *http.Request
}

func (b *stallingBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.proxy.mu.Lock()
	gate := b.proxy.stalled[filepath.Base(b.request.URL.Path)]
	b.proxy.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-b.request.Context().Done():
		}
	}
	return n, err
}
