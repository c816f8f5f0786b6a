//go:build node

package chart

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// testUninstall runs only helm uninstall, while a quota refuses creates and a module pins a pod to its node.
func testUninstall(w world, r release) {
	const namespace = "pinned"
	w.createFullNamespace(namespace)
	w.push(r, "pin", pinModule(namespace))
	w.startWebPods(namespace, "blue")
	w.awaitToleration(namespace, "blue", forEver)

	_, err := w.cluster.Helm(w.ctx, "uninstall", r.name, "--namespace", r.name, "--timeout", patience.String())
	w.must(err)

	w.await("the engine's pods have gone", func() error {
		pods, err := w.enginePods(w.ctx, r)
		if err == nil && len(pods) > 0 {
			return fmt.Errorf("%s is still there", pods[0].Name)
		}
		return err
	})
	if err := w.checkToleration(w.ctx, namespace, "blue", byDefault); err != nil {
		w.t.Error(err)
	}
	w.await("no webhook is left", func() error {
		hooks, err := w.webhooks()
		if err == nil && len(hooks) > 0 {
			return fmt.Errorf("%s is still there", hooks[0].name)
		}
		return err
	})
	w.await("creates succeed again", func() error {
		if _, err := w.createService(w.ctx, namespace); err != nil {
			return err
		}
		return w.createConfigMap(w.ctx, namespace)
	})
	w.await("no cluster-wide object of the release is left", func() error {
		kinds := "clusterroles,clusterrolebindings,flowschemas,prioritylevelconfigurations"
		if left := w.kubectl("get", kinds, "--output=name", "--selector=app.kubernetes.io/instance="+r.name); left != "" {
			return fmt.Errorf("these are: %s", left)
		}
		return nil
	})

	if _, err := w.engine(r, "doctor"); err != nil {
		w.t.Errorf("doctor finds leftovers: %v", err)
	}

	// A finalizer of the engine's would keep one of these for ever.
	namespaces := w.cluster.Client.CoreV1().Namespaces()
	for _, name := range []string{namespace, r.name} {
		w.must(namespaces.Delete(w.ctx, name, metav1.DeleteOptions{}))
	}
	for _, name := range []string{namespace, r.name} {
		w.await("the namespace "+name+" has gone", func() error { return isGone(namespaces.Get(w.ctx, name, metav1.GetOptions{})) })
	}
}
