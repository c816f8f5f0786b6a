package storage

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

type answer = sdk.StorageProvisionAnswer

// scene is a claim of 1,000 bytes on a driver with two racks in zone a, and one each in b and c.
func scene() *observed {
	disk, flat := &backend{name: "disk", topology: true}, &backend{name: "flat"}
	place := func(zone, rack string) segment { return segment{"disk/zone": zone, "disk/rack": rack} }
	return &observed{
		options:  Options{VolumeNamePrefix: "pvc", VolumeNameUUIDLength: -1, ImmediateTopology: true},
		backends: &Backends{byName: map[string]*backend{"disk": disk, "flat": flat}},
		backend:  disk,
		topologies: map[*backend]driverTopology{
			disk: {registered: []segment{place("c", "1"), place("a", "2"), place("b", "1"), place("a", "1")}},
		},
		claim: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", UID: "0a-1b"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1000")}},
			},
		},
		class: &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Provisioner: "disk", MountOptions: []string{"noatime"},
			Parameters: map[string]string{"type": "ssd", "iops": "1", "FsType": "ext4"},
		},
	}
}

func TestGuardsRefuse(t *testing.T) {
	for want, a := range map[string]answer{
		"capacityBytes is 999":           {CapacityBytes: new(int64(999))},
		`reclaimPolicy is "Recycle"`:     {ReclaimPolicy: new("Recycle")},
		"csi.storage.k8s.io/fstype":      {Parameters: map[string]string{"csi.storage.k8s.io/fstype": "xfs"}},
		"CSI.storage.k8s.io/pvc/name":    {Parameters: map[string]string{"CSI.storage.k8s.io/pvc/name": "x"}},
		"csi.storage.k8s.io/secret-name": {RemoveParameters: []string{"csi.storage.k8s.io/secret-name"}},
		"csiProvisionerSecretNamespace":  {Parameters: map[string]string{"csiProvisionerSecretNamespace": "kube-system"}},
		"csiNodeStageSecretName":         {Parameters: map[string]string{"csiNodeStageSecretName": "x"}},
		"both give the file system":      {Parameters: map[string]string{"fstype": "xfs"}},
		"key is empty":                   {Parameters: map[string]string{"": "x"}},
		"empty option":                   {MountOptions: []string{""}},
		"zones is empty":                 {Zones: []string{}},
		`zones has "d"`:                  {Zones: []string{"a", "d"}},
		"flat has no zones":              {Zones: []string{"a"}, Backend: new("flat")},
		`no backend ""`:                  {Backend: new("")},
	} {
		if err := scene().check(&a); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestAnAnswerEditsTheClass(t *testing.T) {
	seen := scene()
	in, err := plan(seen, decision.Decision[answer]{Answer: answer{
		RemoveParameters: []string{"iops", "type", "absent"}, Parameters: map[string]string{"type": "nvme"},
		FSType: new("xfs"), MountOptions: []string{}, CapacityBytes: new(int64(1000)),
	}})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{"type": "nvme"}, in.Request.Parameters); diff != "" {
		t.Error(diff)
	}
	if mount := in.Request.VolumeCapabilities[0].GetMount(); mount.FsType != "xfs" ||
		in.Volume.Spec.CSI.FSType != "xfs" || len(mount.MountFlags)+len(in.Volume.Spec.MountOptions) > 0 {
		t.Errorf("the mount is %v, and the volume %v", mount, in.Volume.Spec)
	}
	if diff := cmp.Diff(scene().class, seen.class); diff != "" {
		t.Errorf("the cached class was changed: %s", diff)
	}
}

func TestWhateverZonesPassTheGuardAreThoseRequested(t *testing.T) {
	random, passed := rand.New(rand.NewPCG(1, 1)), 0
	for range 500 {
		seen, zones := scene(), strings.Split("abcd", "")
		random.Shuffle(len(zones), func(i, j int) { zones[i], zones[j] = zones[j], zones[i] })
		a, land := answer{Zones: zones[:1+random.IntN(3)]}, seen.topologies[seen.backend]
		want := a.Zones
		if seen.options.StrictTopology = random.IntN(2) == 0; random.IntN(2) == 0 {
			seen.node, land.chosen = &corev1.Node{}, land.registered[random.IntN(4)]
			seen.topologies[seen.backend] = land
			want = zonesOf(append([]segment{land.chosen}, land.narrow(land.registered, a.Zones)...))
		}
		if seen.check(&a) != nil {
			continue
		}
		passed++
		in, err := plan(seen, decision.Decision[answer]{Answer: a})
		if err != nil {
			t.Fatal(err)
		}
		var preferred []segment
		for _, place := range in.Request.AccessibilityRequirements.Preferred {
			preferred = append(preferred, place.Segments)
		}
		got := zonesOf(preferred)
		if !slices.Equal(got, want) || len(got) != len(a.Zones) || slices.Contains(got, "d") ||
			(land.chosen != nil && !preferred[0].covers(land.chosen)) {
			t.Fatalf("zones %v on %v gave %v", a.Zones, land.chosen, preferred)
		}
	}
	if passed < 50 {
		t.Errorf("only %d answers passed the guard", passed)
	}
}

func TestAnIntentReadsBackAsItWasPlanned(t *testing.T) {
	want, err := plan(scene(), decision.Decision[answer]{By: []decision.Contributor{{Module: "m"}}})
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	got, err := decodeIntent("0a-1b.json", string(text))
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmp.AllowUnexported(intent{})); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for text, want := range map[string]string{
		`{"version": 2, "request": 7}`: "upgrade the engine",
		`{"version": 1}`:               "incomplete",
		`{`:                            "cannot be read",
	} {
		if _, err := decodeIntent("0a-1b.json", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error with %q, got %v", text, want, err)
		}
	}
}

func TestVolumeNames(t *testing.T) {
	for length, want := range map[int]string{-1: "p-0a-1b", 3: "p-0a1", 32: "p-0a1b"} {
		if got := (Options{VolumeNamePrefix: "p", VolumeNameUUIDLength: length}).volumeName("0a-1b"); got != want {
			t.Errorf("length %d: got %s", length, got)
		}
	}
}

func TestRedactHidesEveryFormOfASecret(t *testing.T) {
	secrets := map[string]string{"a": "open", "b": "open \"sesame\"\n", "c": ""}
	if got := redact(`open "sesame", or "open \"sesame\"\n", or open`, secrets); got != `***, or "***", or ***` {
		t.Error(got)
	}
}
