package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// timeOutAfterCreate makes each volume, and answers as if the call had timed out.
func timeOutAfterCreate() csidriver.Hooks {
	return csidriver.Hooks{AfterCreate: func(context.Context, *csi.CreateVolumeRequest, *csi.CreateVolumeResponse) error {
		return status.Error(codes.DeadlineExceeded, "still at work")
	}}
}

func TestASourceOutlivesItsDeletionUntilItIsCloned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{Clone: true})
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags()...)
	source := w.claim("source", sized("2Gi"))
	handle := w.bound(source).Spec.CSI.VolumeHandle
	for want, edits := range map[string][]claimEdit{
		"it has 2Gi":                   {cloneOf(source)},
		"its volumeMode is Filesystem": {cloneOf(source), sized("2Gi"), block},
		`"absent" not found`:           {cloneOf(&pvc{ObjectMeta: named("absent")})},
	} {
		refused := w.claim("", edits...)
		w.awaitEvent(w.name, refused.Name, "cannot copy", want)
		w.deleteClaim(refused)
	}

	d.SetHooks(timeOutAfterCreate())
	clone := w.claim("clone", cloneOf(source), sized("2Gi"))
	w.awaitEvent(w.name, clone.Name, "still at work")
	w.must(w.claims().Delete(w.ctx, source.Name, metav1.DeleteOptions{}))
	w.until("only the clone holds the source", func() bool {
		return slices.Equal(get(w, w.claims(), source.Name).Finalizers, []string{"provisioner.storage.kubernetes.io/cloning-protection"})
	})
	d.SetHooks(csidriver.Hooks{})
	equal(w, "the clone's source", handle, w.request(d, clone).VolumeContentSource.GetVolume().GetVolumeId())
	awaitGone(w, w.claims(), source.Name)
	w.awaitNoLeaks(d, 1)
}

func TestASnapshotIsCheckedAndProtectedWhileItIsRestored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{Snapshot: true})
	w.class(d.name, nil)
	patch := func(kind, name, patch string) {
		w.kubectl("", "-n", w.name, "patch", kind, name, "--type=merge", "-p", patch)
	}
	protected := func(name string) bool {
		return strings.Contains(w.kubectl("", "-n", w.name, "get", "volumesnapshot", name, "-o", "jsonpath={.metadata.finalizers}"),
			"as-source-protection")
	}
	handle := w.snapshot(d, "good")
	for _, name := range []string{"unready", "stolen", "left"} {
		w.snapshot(d, name)
	}
	patch("volumesnapshot", "unready", `{"status":{"readyToUse":false}}`)
	patch("volumesnapshot", "stolen", `{"status":{"boundVolumeSnapshotContentName":"`+w.name+`-good"}}`)
	patch("volumesnapshot", "left", `{"metadata":{"finalizers":["provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"]}}`)
	w.engine(d.replaceSidecarFlags()...)
	w.until("protection left by a crash is swept", func() bool { return !protected("left") })

	for want, edits := range map[string][]claimEdit{
		"not ready":                 {restoreOf("unready")},
		"bound to another snapshot": {restoreOf("stolen")},
		"it has 1Gi":                {restoreOf("good"), sized("1Mi")},
		"allow-volume-mode-change":  {restoreOf("good"), block},
	} {
		refused := w.claim("", edits...)
		w.awaitEvent(w.name, refused.Name, "cannot copy", want)
		w.deleteClaim(refused)
	}

	patch("volumesnapshotcontent", w.name+"-good",
		`{"metadata":{"annotations":{"snapshot.storage.kubernetes.io/allow-volume-mode-change":"true"}}}`)
	d.SetHooks(timeOutAfterCreate())
	restored := w.claim("", restoreOf("good"), block)
	w.awaitEvent(w.name, restored.Name, "still at work")
	equal(w, "protected while the driver works", true, protected("good"))
	d.SetHooks(csidriver.Hooks{})
	equal(w, "the snapshot", handle, w.request(d, restored).VolumeContentSource.GetSnapshot().GetSnapshotId())
	w.until("the snapshot is released", func() bool { return !protected("good") })
	w.awaitNoLeaks(d, 1)
}

func TestACopyIsComparedWithItsSourceByTheirRealSizes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{Snapshot: true, Clone: true})
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags()...)
	w.activate("m", rego(`answer := {"capacityBytes": units.parse_bytes(input.claim.annotations.size)}`))
	w.snapshot(d, "s")
	source := w.claim("source", sized("2Mi"), annotated("size", "1Gi"))
	w.bound(source)
	for _, from := range []claimEdit{restoreOf("s"), cloneOf(source)} {
		grown := w.claim("", from, sized("1Mi"), annotated("size", "1Gi"))
		equal(w, "the copy's size", "1Gi", w.bound(grown).Spec.Capacity.Storage().String())
		small := w.claim("", from, sized("2Mi"), annotated("size", "500Mi"))
		w.awaitEvent(w.name, small.Name, "cannot copy", "it has 1Gi", "only 500Mi")
	}
	// The source is as a module made it, also once no module answers.
	plain := w.claim("", cloneOf(source), sized("2Mi"))
	w.awaitEvent(w.name, plain.Name, "cannot copy", "it has 1Gi")
}
