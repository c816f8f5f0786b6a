package kube

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestNoMoreKeysAreWorkedOnThanThereAreWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		release := make(chan struct{})
		q := NewQueue(clusterless(), QueueOptions{Name: "test", Workers: 3}, func(context.Context, int) (Result, error) {
			started.Add(1)
			<-release
			return Result{}, nil
		})
		for key := range 10 {
			q.Add(key)
		}
		go q.Run(t.Context())
		if synctest.Wait(); started.Load() != 3 {
			t.Errorf("3 workers took %d keys at once", started.Load())
		}
		close(release)
		if synctest.Wait(); started.Load() != 10 {
			t.Errorf("%d of 10 keys had their turn", started.Load())
		}
	})
}

// Under synctest no time passes, so a client gets its burst and no more.
func TestEachClientHasItsOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, err := NewHost(Config{REST: &rest.Config{Host: "127.0.0.1:1", QPS: 5, Burst: 7}, Metrics: prometheus.NewRegistry()})
		if err != nil {
			t.Fatal(err)
		}
		defer host.Close()
		check := func(client kubernetes.Interface, qps float32, burst int) {
			limiter, accepted := client.CoreV1().RESTClient().GetRateLimiter(), 0
			for accepted <= burst && limiter.TryAccept() {
				accepted++
			}
			if limiter.QPS() != qps || accepted != burst {
				t.Errorf("got %v a second and %d at once; want %v and %d", limiter.QPS(), accepted, qps, burst)
			}
		}
		check(host.Client, 5, 7)
		faster, err := NewClient(host.fasterConfig(20))
		if err != nil {
			t.Fatal(err)
		}
		check(faster, 100, 140)
		check(host.Control, controlQPS, controlBurst)
	})
}
