//go:build node

package chart

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// moduleRange is where the address module puts Services.
const moduleRange = "10.96.32.0/20"

// checkChosenByModule looks at the annotation too, because the API server might choose from the range by chance.
func checkChosenByModule(service *corev1.Service) error {
	address, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil {
		return err
	}
	decidedBy := service.Annotations["trimtab.dev/decided-by"]
	if !netip.MustParsePrefix(moduleRange).Contains(address) || !strings.Contains(decidedBy, "addresses") {
		return fmt.Errorf("the Service %s has the address %s, decided by %q; want one in %s", service.Name, address, decidedBy, moduleRange)
	}
	return nil
}

func (w world) createService(ctx context.Context, namespace string) (*corev1.Service, error) {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	return w.cluster.Client.CoreV1().Services(namespace).Create(ctx, service, metav1.CreateOptions{})
}

func (w world) createConfigMap(ctx context.Context, namespace string) error {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}}
	_, err := w.cluster.Client.CoreV1().ConfigMaps(namespace).Create(ctx, configMap, metav1.CreateOptions{})
	return err
}

// awaitAddressWebhook returns once the API server asks the address module about new Services.
func (w world) awaitAddressWebhook() {
	w.t.Helper()
	w.await("the module chooses addresses", func() error {
		service, err := w.createService(w.ctx, metav1.NamespaceDefault)
		if err != nil {
			return err
		}
		err = w.cluster.Client.CoreV1().Services(service.Namespace).Delete(w.ctx, service.Name, metav1.DeleteOptions{})
		return errors.Join(err, checkChosenByModule(service))
	})
}

// creator keeps creating objects that each need a webhook: Services for their address, and ConfigMaps under a quota.
// A create that fails, or a Service that bypasses the module, fails the test.
type creator struct {
	w         world
	namespace string
	stop      func()
	pairs     atomic.Int64 // each is a Service and a ConfigMap
}

// startCreator needs the address module and doubleCostModule.
func (w world) startCreator(namespace string, cutOffs *cutOffAllowance) *creator {
	w.t.Helper()
	w.createNamespace(namespace, nil)
	w.applyQuota(namespace, 100000)
	c := &creator{w: w, namespace: namespace}
	c.awaitCounted()
	c.stop = w.repeat(200*time.Millisecond, func(ctx context.Context) error { return cutOffs.filter(c.createPair(ctx)) })
	c.awaitMore()
	return c
}

func (c *creator) createPair(ctx context.Context) error {
	service, err := c.w.createService(ctx, c.namespace)
	if err != nil {
		return fmt.Errorf("a create failed: %w", err)
	}
	if err := c.w.createConfigMap(ctx, c.namespace); err != nil {
		return fmt.Errorf("a create failed: %w", err)
	}
	c.pairs.Add(1)
	return checkChosenByModule(service)
}

func (c *creator) awaitMore() {
	c.w.t.Helper()
	want := c.pairs.Load() + 5
	c.w.await("more creates have succeeded", func() error {
		if got := c.pairs.Load(); got < want {
			return fmt.Errorf("%d of %d have", got, want)
		}
		return nil
	})
}

// finish stops the creator, and requires that the quota has counted each of its ConfigMaps at the module's cost.
func (c *creator) finish() {
	c.w.t.Helper()
	c.awaitMore()
	c.stop()
	c.w.t.Logf("%d creates succeeded", 2*c.pairs.Load())
	c.awaitCounted()
}

func (c *creator) awaitCounted() {
	c.w.t.Helper()
	// Every namespace also has the ConfigMap kube-root-ca.crt.
	want := 2 * (c.pairs.Load() + 1)
	c.w.await(fmt.Sprintf("the quota shows %d used", want), func() error {
		used, err := c.w.quotaUsed(c.namespace)
		if err == nil && used != want {
			return fmt.Errorf("it shows %d", used)
		}
		return err
	})
}
