//go:build node

package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

const (
	upgradeTenant = "upgrade-tenant"
	upgradeFull   = "upgrade-full"

	// The size module answers intentBytes until the intent is stored, and laterBytes from then on.
	intentBytes = 4 * mebibyte
	laterBytes  = 8 * mebibyte
)

// testUpgrade upgrades the previous release under load, with modules, quotas, an intent and raised tolerations in place.
func testUpgrade(w world) {
	previous := release{name: "upgrade", version: previousVersion(w.built)}
	current := release{name: "upgrade", version: currentVersion(w.built)}
	d := w.startDriver("slow")
	values := "controllers: [quota, eviction, service-ip, endpoints, cronjob, storage]" + d.chartValues()

	// 1. Install the previous release, and give it work of every kind.
	w.createNamespace(previous.name, nil)
	// Helm would keep a newer CRD that an earlier scenario left.
	w.kubectl("delete", "--ignore-not-found", "--filename", filepath.Join(previous.version.chart(), "crds"))
	w.helm("install", previous, values)
	w.createNamespace(upgradeTenant, nil)
	w.startWebPods(upgradeTenant, "blue", "red")
	w.awaitRollout(previous.name, previous.name)
	w.push(previous, "addresses", addressModule(moduleRange))
	w.push(previous, "colour", colourModule("blue"))
	w.push(previous, "cost", doubleCostModule)
	w.push(previous, "pin", pinModule(upgradeTenant))
	w.leaveIntent(previous, d)
	w.awaitToleration(upgradeTenant, "blue", forEver)
	w.awaitAddressWebhook()
	w.createFullNamespace(upgradeFull)
	revisions := w.awaitActive(previous)

	// 2. Start the load, and the checks that must hold at every moment.
	visitor := w.visit(w.createAnnotatedService(upgradeTenant))
	cutOffs := w.allowCutOffs(4) // two pods stop, and two clients call the webhooks
	creator := w.startCreator("upgrade-load", cutOffs)
	leaders := w.watchLeaders(current)
	stopChecks := w.repeat(200*time.Millisecond, func(ctx context.Context) error {
		quotaErr := cutOffs.filter(w.checkQuotaRefuses(ctx, upgradeFull))
		return errors.Join(quotaErr, w.checkToleration(ctx, upgradeTenant, "blue", forEver))
	})

	// 3. Upgrade, as docs/install.md says.
	definitions, err := exec.CommandContext(w.ctx, current.version.engine(), "crds").Output()
	w.must(err)
	_, err = w.cluster.Kubectl(w.ctx, string(definitions), "apply", "--server-side", "--force-conflicts", "--filename", "-")
	w.must(err)
	w.helm("upgrade", current, values)
	w.awaitRollout(current.name, current.name)
	w.wantImage(current)

	// 4. Check that nothing was lost.
	leaders.finish()
	creator.finish()
	if got := w.awaitActive(current); !maps.Equal(got, revisions) {
		w.t.Errorf("the active revisions are %v, want %v as before", got, revisions)
	}
	w.finishIntent(current, d)
	visitor.awaitOnly("blue")
	visitor.wantOnlySince(0, "blue")
	stopChecks()

	// 5. Check that the new release can use what the previous one recorded: a module's history, and a pod's own toleration.
	_, err = w.engine(current, "rollback", "size", "--timeout", patience.String())
	w.must(err)
	w.createClaim(d, upgradeTenant, "after-rollback")
	w.awaitBound(d, upgradeTenant, "after-rollback", intentBytes)
	w.push(current, "pin", pinModule("another-namespace"))
	w.awaitToleration(upgradeTenant, "blue", byDefault)
	w.push(current, "colour", colourModule("red"))
	visitor.awaitOnly("red")
	w.t.Logf("%d requests were answered", visitor.count())
}

// leaveIntent makes a claim that the driver does not answer yet. Then it edits the module,
// so that the claim gets another size if its intent is lost and it is decided again.
func (w world) leaveIntent(r release, d driver) {
	w.t.Helper()
	d.SetHooks(csidriver.Hooks{BeforeCreate: func(context.Context, *csi.CreateVolumeRequest) error {
		return status.Error(codes.Unavailable, "not until the upgrade is over")
	}})
	w.push(r, "size", sizeModule(intentBytes))
	w.createClass(d, "trimtab.dev/"+d.name)
	w.createClaim(d, upgradeTenant, "waiting")
	w.await("the driver has been called", func() error {
		if len(d.CreateRequests()) == 0 {
			return errors.New("it has not")
		}
		return nil
	})
	if w.checkNoIntents(r) == nil {
		w.t.Fatal("the driver was called, but no intent is stored")
	}
	w.push(r, "size", sizeModule(laterBytes))
}

func (w world) finishIntent(r release, d driver) {
	w.t.Helper()
	d.SetHooks(csidriver.Hooks{})
	w.createClaim(d, upgradeTenant, "new")
	w.awaitBound(d, upgradeTenant, "waiting", intentBytes)
	w.awaitBound(d, upgradeTenant, "new", laterBytes)
	w.await("no intent is left", func() error { return w.checkNoIntents(r) })
	if volumes := d.Volumes(); len(volumes) != 2 {
		w.t.Errorf("the driver has %+v for two claims", volumes)
	}
}

func (w world) checkNoIntents(r release) error {
	intents, err := w.cluster.Client.CoreV1().ConfigMaps(r.name).List(w.ctx, metav1.ListOptions{LabelSelector: "trimtab.dev/work=intent"})
	if err == nil && len(intents.Items) > 0 {
		return fmt.Errorf("%s has intents", intents.Items[0].Name)
	}
	return err
}

// createAnnotatedService returns the address of a new Service whose web pods the engine publishes.
func (w world) createAnnotatedService(namespace string) string {
	w.t.Helper()
	w.apply(namespace, `
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {trimtab.dev/selector: app=web}
spec:
  ports: [{port: 80, targetPort: 8080}]`)
	service, err := w.cluster.Client.CoreV1().Services(namespace).Get(w.ctx, "web", metav1.GetOptions{})
	w.must(err)
	return service.Spec.ClusterIP
}

func (w world) wantImage(r release) {
	w.t.Helper()
	pods, err := w.enginePods(w.ctx, r)
	w.must(err)
	for _, pod := range pods {
		if got := pod.Spec.Containers[0].Image; got != r.version.image() {
			w.t.Errorf("%s runs %s, want %s", pod.Name, got, r.version.image())
		}
	}
}
