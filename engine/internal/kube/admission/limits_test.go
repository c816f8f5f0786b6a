package admission

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestALargeReviewIsRefusedWithoutBeingReadToItsEnd(t *testing.T) {
	judge := func(context.Context, *admissionv1.AdmissionRequest) ([]Change, error) {
		t.Fatal("the request was judged")
		return nil, nil
	}
	host := &kube.Host{Config: kube.Config{Clock: clock.RealClock{}}}
	callers, err := newCallers(host, Options{})
	if err != nil {
		t.Fatal(err)
	}
	callers.verdicts.Add(netip.MustParseAddr("192.0.2.1"), callerVerdict{expires: host.Clock.Now().Add(time.Hour)}) // httptest's caller
	s := &Server{
		host:        host,
		callers:     callers,
		handlers:    map[string]handler{"": {judge: judge}},
		credentials: credentials{accepted: [][]byte{nil}},
	}
	body := strings.NewReader(`{"request":{"name":"` + strings.Repeat("x", 2*maxReview) + `"}}`)
	response := httptest.NewRecorder()
	s.review(response, httptest.NewRequest(http.MethodPost, "/", body))
	if response.Code != http.StatusBadRequest || !strings.Contains(response.Body.String(), "at most 8 MiB") || body.Len() < maxReview {
		t.Errorf("got %d %s, with %d bytes unread", response.Code, response.Body, body.Len())
	}
}
