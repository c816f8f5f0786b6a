//go:build node

package chart

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// startWebPods starts a pod for each colour. It has that name and label, and answers every request with its name.
func (w world) startWebPods(namespace string, colours ...string) {
	w.t.Helper()
	for _, colour := range colours {
		pod := shellPod(namespace, colour, "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
		pod.Labels = map[string]string{"app": "web", "colour": colour}
		w.createPod(listeningOn(8080, pod))
	}
	for _, colour := range colours {
		w.awaitReady(namespace, colour)
	}
}

// visitor sends requests to a Service's address, through kube-proxy's rules. A request that fails, fails the test.
type visitor struct {
	w    world
	stop func()

	mu      sync.Mutex
	answers []string // the pods that answered, in order
}

// visit starts a visitor, once the Service has answered for the first time.
func (w world) visit(address string) *visitor {
	w.t.Helper()
	w.await("the Service at "+address+" answers", func() error {
		// A connection that starts before kube-proxy has any rule for the address is never answered.
		ctx, cancel := context.WithTimeout(w.ctx, 2*time.Second)
		defer cancel()
		_, err := fetch(ctx, "http://"+address)
		return err
	})
	v := &visitor{w: w}
	v.stop = w.repeat(20*time.Millisecond, func(ctx context.Context) error {
		answer, err := fetch(ctx, "http://"+address)
		if err != nil {
			return fmt.Errorf("a request was dropped: %w", err)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.answers = append(v.answers, strings.TrimSpace(answer))
		return nil
	})
	return v
}

// count is the number of answers so far.
func (v *visitor) count() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.answers)
}

// podsSince returns the sorted names of the pods that have answered since the count was as given.
func (v *visitor) podsSince(count int) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(v.answers[count:])))
}

// awaitOnly returns once the latest answers are new, and came from all of the given pods and no other.
func (v *visitor) awaitOnly(pods ...string) {
	v.w.t.Helper()
	// The chance that one of three published pods gets none of so many requests is below 1 in 10^10.
	const latest = 60
	slices.Sort(pods)
	began := v.count()
	v.w.await(fmt.Sprintf("requests reach %v", pods), func() error {
		from := v.count() - latest
		if from < began {
			return fmt.Errorf("only %d requests were answered", v.count()-began)
		}
		if got := v.podsSince(from); !slices.Equal(got, pods) {
			return fmt.Errorf("they reach %v", got)
		}
		return nil
	})
}

// wantOnlySince fails the test if any other pod has answered since the count was as given.
func (v *visitor) wantOnlySince(count int, pods ...string) {
	v.w.t.Helper()
	for _, pod := range v.podsSince(count) {
		if !slices.Contains(pods, pod) {
			v.w.t.Errorf("a request reached %s, where only %v should get any", pod, pods)
		}
	}
}

// fetch makes a new connection for each request, so that kube-proxy's current rules choose the pod.
func fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return string(body), err
}
