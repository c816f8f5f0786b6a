package e2e

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// diffStorage runs engine diff for a module that always gives one answer, and expects an exit status.
func (w *world) diffStorage(status int, answer string) (d diffReport) {
	w.t.Helper()
	const point = "storage.provision"
	w.must(json.Unmarshal([]byte(w.cli(status, "diff", "-o", "json", w.folder(point, moduleAnswering(point, answer))).stdout), &d))
	return d
}

func TestDiffKnowsTheDefaultFileSystem(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t, "--default-fstype=ext4")
	w.bound(w.claim("data"))
	equal(w, "the claims asked about", 1, w.diffStorage(0, `{"fsType": "ext4"}`).Totals.Objects)
	equal(w, "the old file system", "ext4", w.diffStorage(1, `{"fsType": "xfs"}`).Differences[0].Changes[0].Old)
}

func TestExplainKnowsTheFeatureGates(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{TopologyKey: corev1.LabelTopologyZone})
	w.class(d.name, nil)
	create(w, w.client.CoreV1().Nodes(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: w.name, Labels: files{corev1.LabelTopologyZone: "north"}},
	})
	create(w, w.client.StorageV1().CSINodes(), &storagev1.CSINode{ObjectMeta: named(w.name), Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: d.name, NodeID: w.name, TopologyKeys: []string{corev1.LabelTopologyZone}}},
	}})
	w.engine(d.replaceSidecarFlags("--feature-gates=Topology=false")...)
	w.claim("data")
	var explained struct {
		Decisions []struct{ Outcome map[string]string }
	}
	w.must(json.Unmarshal([]byte(w.cli(0, "explain", "pvc/data", "-n", w.name, "-o", "json").stdout), &explained))
	equal(w, "the zones", "", explained.Decisions[0].Outcome["zones"])
}

func TestDiffAsksEachInstanceWithItsOwnBackends(t *testing.T) {
	t.Parallel()
	w, first, _ := newStorageWorld(t)
	second := w.driver(csidriver.Options{Name: "second." + first.name})
	w.engine(second.replaceSidecarFlags()...)
	w.bound(w.claim("first"))
	w.bound(w.claim("second", ofClass(w.class(second.name, nil, w.another))))
	// The second instance cannot reach the first's driver, so its guard refuses the answer.
	totals := w.diffStorage(1, `{"backend": "`+first.name+`"}`).Totals
	equal(w, "the claims asked about, and those refused", [2]int{2, 1}, [2]int{totals.Objects, totals.Refused})
}
