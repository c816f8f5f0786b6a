package kube

import (
	"context"
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

func TestAResourceThatIsNoLongerReadLeavesNoSeries(t *testing.T) {
	host, err := NewHost(Config{REST: &rest.Config{Host: "127.0.0.1:1"}, Metrics: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	name := ConfigMaps().Name()
	host.forbidden.record(name, apierrors.NewForbidden(corev1.Resource(name), "", errors.New("no right")))

	ended, end := context.WithCancel(t.Context())
	end()
	Private(host, ConfigMaps()).Run(ended)
	if host.Forbidden() != nil || host.forbidden.count.DeleteLabelValues(name) {
		t.Error("the resource is still reported")
	}
}
