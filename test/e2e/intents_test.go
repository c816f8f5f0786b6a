package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

func TestAnErrorThatProvesNothingKeepsTheIntent(t *testing.T) {
	t.Parallel()
	w, d, _ := newStorageWorld(t)
	create(w, w.client.CoreV1().Secrets(w.name), &corev1.Secret{ObjectMeta: named("login")})
	class := w.class(d.name, files{"csi.storage.k8s.io/secret-name": "login", "csi.storage.k8s.io/secret-namespace": w.name}, w.another)
	// A driver that throttles, and one that finds a changed Secret invalid.
	for _, code := range []codes.Code{codes.ResourceExhausted, codes.InvalidArgument} {
		d.SetHooks(timeOutAfterCreate())
		claim := w.claim("", ofClass(class))
		w.awaitEvent(w.name, claim.Name, "still at work", "the same request is repeated", "trimtab-intent-")
		d.SetHooks(csidriver.Hooks{BeforeCreate: func(context.Context, *csi.CreateVolumeRequest) error { return status.Error(code, "not now") }})
		w.deleteClaim(claim)
		before := len(d.CreateRequests())
		w.until("the request is repeated", func() bool { return len(d.CreateRequests()) > before+2 })
		d.SetHooks(csidriver.Hooks{})
		w.awaitNoLeaks(d, 0)
	}
}

func TestAnOldIntentDoesNotDeleteAnImportedVolume(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	retaining := w.class(d.name, nil, w.another, func(c *storagev1.StorageClass) {
		c.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	})
	d.SetHooks(timeOutAfterCreate())
	claim := w.claim("", ofClass(retaining))
	w.awaitEvent(w.name, claim.Name, "still at work")
	backup := w.intents()[0]
	d.SetHooks(csidriver.Hooks{})
	pv := w.bound(claim)
	w.deleteClaim(claim)
	w.must(w.volumes().Delete(w.ctx, pv.Name, metav1.DeleteOptions{}))
	awaitGone(w, w.volumes(), pv.Name)
	e.Kill()

	pv.ObjectMeta, pv.Spec.ClaimRef, backup.ResourceVersion = named(w.name), nil, ""
	create(w, w.volumes(), pv)
	create(w, w.configMaps(), &backup)
	w.engine(d.replaceSidecarFlags()...)
	w.awaitNoLeaks(d, 1)
}

func TestANewVolumeNamePrefixGivesNoSecondVolume(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	d.SetHooks(timeOutAfterCreate())
	claim := w.claim("")
	w.awaitEvent(w.name, claim.Name, "still at work")
	e.Kill()
	d.SetHooks(csidriver.Hooks{})
	w.engine(d.replaceSidecarFlags("--volume-name-prefix=vol")...)
	equal(w, "the volume", volumeName(claim), w.bound(claim).Name)
	equal(w, "a later claim has the prefix", true, strings.HasPrefix(w.bound(w.claim("")).Name, "vol-"))
	w.awaitNoLeaks(d, 2)
}

func TestWhatCannotBeStoredIsNamedAndTriedWithBackOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d, p := w.driver(csidriver.Options{}), w.proxy()
	w.class(d.name, nil)
	e := w.engine(d.replaceSidecarFlags(p.flag)...)
	p.before.Store(new(func(request string) bool {
		return !strings.HasPrefix(request, "POST") || !strings.HasSuffix(request, "/configmaps")
	}))
	w.put("m", signing("m"))
	w.until("the status names the cause", func() bool { return strings.Contains(w.awaitState("m", "Pending").Message, "save revision") })
	claim := w.claim("")
	e.awaitLog("key=" + volumeName(claim) + " failures=5")
	p.before.Store(nil)
	w.bound(claim)
	w.awaitState("m", "Active")
	w.awaitNoLeaks(d, 1)
}
