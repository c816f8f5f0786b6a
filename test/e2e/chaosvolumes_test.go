//go:build chaos

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/test/csidriver"
)

// The volumes of both classes must be retained: one by its own policy, and the other by a module's.
const retainClass, vaultClass = "retain", "vault"

func (l *load) prepareVolumes() {
	precious := files{"precious": "true"}
	l.class(l.driver.name, precious, retaining, func(c *storagev1.StorageClass) { c.Name = retainClass })
	l.class(l.driver.name, precious, func(c *storagev1.StorageClass) { c.Name = vaultClass })
	l.setVaultPolicy("Retain")
	l.driver.SetHooks(csidriver.Hooks{
		AfterCreate: func(ctx context.Context, r *csi.CreateVolumeRequest, made *csi.CreateVolumeResponse) error {
			if r.Parameters["precious"] != "" {
				l.retainedIDs.Store(made.Volume.VolumeId, r.Name)
			}
			if fault := l.afterCreate.Load(); fault != nil {
				return (*fault)(ctx)
			}
			return nil
		},
		BeforeDelete: func(_ context.Context, r *csi.DeleteVolumeRequest) error {
			if name, retained := l.retainedIDs.Load(r.VolumeId); retained {
				l.violation("a retained volume was deleted", "%s", name)
			}
			return nil
		},
	})
}

func (l *load) setVaultPolicy(policy string) {
	l.put("vault", rego(`answer := {"reclaimPolicy": "`+policy+`"} if input.class.name == "`+vaultClass+`"`))
	l.awaitModule("vault", "Active")
}

// awaitModule is for a module that was just put, and so has no older status.
func (l *load) awaitModule(name, state string) moduleStatus {
	l.t.Helper()
	var last string
	defer func() {
		if l.t.Failed() {
			l.t.Logf("the last status of %s: %s", name, last)
		}
	}()
	l.await(name+" is "+state, func() bool {
		module := get(l.world, l.configMaps(), name)
		last = module.Annotations["trimtab.dev/status"]
		return module.Labels["trimtab.dev/state"] == state
	})
	var status moduleStatus
	l.must(json.Unmarshal([]byte(get(l.world, l.configMaps(), name).Annotations["trimtab.dev/status"]), &status))
	return status
}

func (l *load) retainedClaims(ctx context.Context, random *rand.Rand) error {
	claim := chaosClaim(fmt.Sprint("r", random.IntN(3)), retainClass)
	return errorOf(toggle(ctx, l.world.claims(), claim.Name, claim))
}

// askForVolume makes a claim. The API server's quota admission may refuse it for a moment.
func (l *load) askForVolume(class string) (claim *pvc) {
	l.t.Helper()
	l.await("a claim is made", func() bool {
		var err error
		claim, err = l.world.claims().Create(l.ctx, chaosClaim(fmt.Sprint("probe-", shared.worlds.Add(1)), class), metav1.CreateOptions{})
		return err == nil
	})
	return claim
}

// provisionOne returns the volume of a new claim, which it then deletes.
func (l *load) provisionOne(class string) (pv *corev1.PersistentVolume) {
	l.t.Helper()
	claim := l.askForVolume(class)
	l.await("a new claim gets its volume", func() bool {
		var err error
		pv, err = l.volumes().Get(l.ctx, volumeName(claim), metav1.GetOptions{})
		return err == nil
	})
	l.must(l.world.claims().Delete(l.ctx, claim.Name, metav1.DeleteOptions{}))
	return pv
}

func (l *load) failDriver() {
	l.abandonDuring(func(context.Context) error { return status.Error(codes.Internal, "made, but not tagged") })
}

func (l *load) stallDriver() {
	l.abandonDuring(func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

// abandonDuring deletes a claim of each policy while CreateVolume makes volumes, and does not say so.
func (l *load) abandonDuring(fault func(context.Context) error) {
	l.afterCreate.Store(&fault)
	defer l.afterCreate.Store(nil)
	for _, claim := range []*pvc{l.askForVolume(retainClass), l.askForVolume(l.name)} {
		l.await("the driver is asked", func() bool { return len(l.driver.requestsFor(claim)) > 0 })
		l.must(l.world.claims().Delete(l.ctx, claim.Name, metav1.DeleteOptions{}))
	}
	l.keepRunningFor(4 * time.Second)
}

func (l *load) killDriver() {
	leader := l.leader()
	i := slices.Index(l.replicas[:], leader)
	l.stopSockets[i]()
	l.provisionOne(l.name)
	l.openSocket(i)
}

// volumesAtRest returns an error unless each claim is bound, and each other volume is retained on purpose.
func (l *load) volumesAtRest() error {
	claims, err := l.world.claims().List(l.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	volumes, err := l.volumes().List(l.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	inUse := sets.New[string]()
	for _, claim := range claims.Items {
		if claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil {
			return fmt.Errorf("claim %s is %s", claim.Name, claim.Status.Phase)
		}
		inUse.Insert(claim.Spec.VolumeName)
	}
	for _, pv := range volumes.Items {
		_, retained := l.retainedIDs.Load(pv.Spec.CSI.VolumeHandle)
		if !inUse.Has(pv.Name) && (!retained || pv.Status.Phase != corev1.VolumeReleased) {
			return fmt.Errorf("volume %s has no claim, and is %s under %s", pv.Name, pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy)
		}
	}
	if open := len(l.intents()); open > 0 {
		return fmt.Errorf("%d ConfigMaps of intents are left", open)
	}
	return nil
}

// checkVolumes is given the number of bound claims.
func (l *load) checkVolumes(bound int) {
	l.eventually(l.volumesAtRest)
	released := strings.Count(l.kubectl("", "get", "pv"), "Released")
	l.awaitNoLeaks(l.driver, bound+released)
	l.t.Logf("%d volumes are bound, and %d retained", bound, released)
}
