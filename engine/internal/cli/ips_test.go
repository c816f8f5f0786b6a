package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestALeakIsAgedOnTheAPIServersClock(t *testing.T) {
	for _, c := range []struct {
		serverAhead, age time.Duration
		want             string
	}{
		{serverAhead: -time.Hour, age: time.Second, want: "findings: 0"},
		{serverAhead: time.Hour, age: 2 * time.Minute, want: "findings: 1"},
	} {
		now := time.Now().Add(c.serverAhead).UTC()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Date", now.Format(http.TimeFormat))
			if path.Base(r.URL.Path) != "ipaddresses" {
				_, _ = fmt.Fprint(w, "{}")
				return
			}
			_, _ = fmt.Fprintf(w, `{"items": [{"spec": {"parentRef": {}}, "metadata": {"name": "10.96.0.9", "creationTimestamp": %q,
				"labels": {"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"}}}]}`, now.Add(-c.age).Format(time.RFC3339))
		}))
		t.Cleanup(server.Close)
		kubeconfig := filepath.Join(write(t, t.TempDir(), "kubeconfig", ""), "kubeconfig")
		out, err := run(t, "ips", "--kubeconfig="+kubeconfig, "--server="+server.URL)
		if err != nil || !strings.Contains(out, c.want) {
			t.Errorf("with the server %s ahead: got %q, %v; want %q", c.serverAhead, out, err, c.want)
		}
	}
}
