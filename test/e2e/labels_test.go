package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (e *engine) hasSeries(text string) bool {
	_, metrics := e.fetch("/metrics")
	return strings.Contains(metrics, text)
}

func TestOnlyAClassThatExistsIsALabel(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.claim("unknown", annotated("volume.beta.kubernetes.io/storage-class", strings.Repeat("x", 200_000)),
		annotated("volume.kubernetes.io/storage-provisioner", d.name))
	e.awaitMetric(`controller_persistentvolumeclaim_provision_failed_total{.*} \d+`)
	equal(w, "the unknown class is a label", false, e.hasSeries("xxxx"))

	w.bound(w.claim("known"))
	label := `class="` + w.name + `"`
	w.until("the class is a label", func() bool { return e.hasSeries(label) })
	w.must(w.client.StorageV1().StorageClasses().Delete(w.ctx, w.name, metav1.DeleteOptions{}))
	w.until("the class is no label", func() bool { return !e.hasSeries(label) })
}

func TestADeletedModuleLeavesNoSeries(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.activate("brief", signing("brief"))
	e.awaitMetric(`trimtab_decisions_total{module="brief",point="storage.provision",verdict="failed"} 0`)
	equal(w, "the module that decides", "brief", w.decidingModule(d))
	e.awaitMetric(`trimtab_decisions_total{module="brief",.*} [1-9]\d*`)
	w.must(w.configMaps().Delete(w.ctx, "brief", metav1.DeleteOptions{}))
	w.until("the module is no label", func() bool { return !e.hasSeries(`"brief"`) })
}
