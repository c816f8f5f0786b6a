package cronjob

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/policy/guest"
	"github.com/trimtab/trimtab/engine/internal/policy/source"
	"github.com/trimtab/trimtab/engine/internal/policy/wasm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// controllerWith has one module for each answer, a cache with the namespace "shop", and no API server.
func controllerWith(t *testing.T, now time.Time, answers map[string]string) *Controller {
	t.Helper()
	loader, err := policy.NewLoader(t.Context(), points.All(), wasm.Config{Timeout: time.Minute, MemoryLimit: policy.DefaultMemoryLimit})
	must(t, err)
	t.Cleanup(loader.Close)
	set := policy.NewSet(func(policy.Record) {})
	t.Cleanup(set.Close)
	namespaces := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	must(t, namespaces.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
	c := &Controller{
		host:       &loop.Host{Config: loop.Config{Clock: clocktesting.NewFakeClock(now)}, Events: &record.FakeRecorder{}},
		point:      policy.Serve(set, points.CronJobRun()),
		namespaces: loop.Namespaces{Cached: corelisters.NewNamespaceLister(namespaces), Live: kubernetes.New(nil)},
	}
	for name, answer := range answers {
		src, err := source.Read(source.Files{"policy.rego": []byte("package cronjob.run\n\nanswer := " + answer)})
		must(t, err)
		hooks := guest.Hooks{Print: func(string) {}, Stuck: func() func() { return func() {} }}
		module, err := loader.Load(t.Context(), policy.Request{Name: name, Source: src, Hooks: hooks})
		must(t, err)
		set.Swap(name, module)
	}
	return c
}

func TestAWaitingSlotIsAskedAboutAgainAfterAModuleFails(t *testing.T) {
	const delays, fails = `{"delaySeconds": 3600}`, `{"error": "down"}`
	now := at("2025-01-01T00:00:05Z")
	for _, c := range []struct {
		name    string
		answers map[string]string
		want    time.Time
	}{
		{"delayed", map[string]string{"a": delays}, at("2025-01-01T01:00:00Z")},
		{"delayed, after a failure", map[string]string{"a": fails, "b": delays}, now.Add(policy.SkippedRetry)},
		{"behind a running Job", nil, at("2025-01-02T00:00:00Z")},
		{"behind a running Job, after a failure", map[string]string{"a": fails}, now.Add(policy.SkippedRetry)},
	} {
		cj := cronJob("@daily", "UTC")
		cj.Namespace, cj.Spec.ConcurrencyPolicy = "shop", batchv1.ForbidConcurrent
		p := &pass{Controller: controllerWith(t, now, c.answers), cj: cj, status: batchv1.CronJobStatus{Active: []corev1.ObjectReference{{Name: "running"}}}}
		next, err := p.schedule(t.Context())
		if err != nil || !next.Equal(c.want) {
			t.Errorf("%s: the next pass is at %s, %v; want %s", c.name, next, err, c.want)
		}
	}
}
