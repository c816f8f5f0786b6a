package kube

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

func TestAPanicInAPureStepIsAnErrorAndIsCounted(t *testing.T) {
	var log strings.Builder
	metrics := prometheus.NewRegistry()
	host, err := NewHost(Config{
		REST:    &rest.Config{},
		Log:     slog.New(slog.NewTextHandler(&log, nil)),
		Clock:   clock.RealClock{},
		Metrics: metrics,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()

	if err := host.Pure(func() {}); err != nil {
		t.Errorf("a step that returns gives %v", err)
	}
	if err := host.Pure(func() { panic("off by one") }); err == nil || !strings.Contains(err.Error(), "off by one") {
		t.Errorf("a step that panics gives %v", err)
	}
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	if !strings.Contains(scrape.Body.String(), "trimtab_panics_total 1\n") {
		t.Errorf("the panic is not counted: %s", scrape.Body)
	}
	// The end-to-end tests fail on these words.
	if !strings.Contains(log.String(), "recovered from a panic") || !strings.Contains(log.String(), "panics_test.go") {
		t.Errorf("the log lacks the message or the stack: %s", log.String())
	}
}
