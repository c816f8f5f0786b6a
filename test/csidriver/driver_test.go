package csidriver

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"
	"k8s.io/apimachinery/pkg/util/wait"
)

const zoneKey = "example.com/zone"

type request = csi.CreateVolumeRequest

func TestRepeatedCreate(t *testing.T) {
	for _, test := range []struct {
		name   string
		change func(*request)
		want   codes.Code
	}{
		{"the same request gets the same volume", func(*request) {}, codes.OK},
		{"secrets may change", func(r *request) { r.Secrets = map[string]string{"key": "new"} }, codes.OK},
		{"preferences may change", func(r *request) { r.AccessibilityRequirements.Preferred = zones("a") }, codes.OK},
		{"parameters may not", func(r *request) { r.Parameters["type"] = "slow" }, codes.AlreadyExists},
		{"mutable parameters may not", func(r *request) { r.MutableParameters = map[string]string{"iops": "1"} }, codes.AlreadyExists},
		{"it may not grow", func(r *request) { r.CapacityRange.RequiredBytes++ }, codes.AlreadyExists},
		{"it may not gain a source", func(r *request) { r.VolumeContentSource = fromSnapshot("any") }, codes.AlreadyExists},
		{"its file system may not change", func(r *request) { r.VolumeCapabilities[0].GetMount().FsType = "xfs" }, codes.AlreadyExists},
		{"its zone must stay allowed", func(r *request) {
			r.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: zones("a")}
		}, codes.AlreadyExists},
	} {
		t.Run(test.name, func(t *testing.T) {
			driver, client, _ := start(t, everything())
			first, second := zonalRequest(), zonalRequest()
			test.change(second)
			_, err := client.CreateVolume(t.Context(), first)
			wantCode(t, err, codes.OK)
			_, err = client.CreateVolume(t.Context(), second)
			wantCode(t, err, test.want)

			wantEqual(t, []*request{first, second}, driver.CreateRequests())
			wantEqual(t, []Volume{{
				ID: "vol-00000001", Name: "data", CapacityBytes: 100,
				Parameters: map[string]string{"type": "fast"}, Topology: map[string]string{zoneKey: "b"},
			}}, driver.Volumes())
		})
	}
}

func TestCreateRefusesWhatIsSwitchedOff(t *testing.T) {
	for name, change := range map[string]func(*request){
		"topology":           func(r *request) { r.AccessibilityRequirements = zonalRequest().AccessibilityRequirements },
		"a snapshot":         func(r *request) { r.VolumeContentSource = fromSnapshot("any") },
		"mutable parameters": func(r *request) { r.MutableParameters = map[string]string{"iops": "1"} },
		"a single writer": func(r *request) {
			r.VolumeCapabilities[0].AccessMode.Mode = csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
		},
	} {
		t.Run(name, func(t *testing.T) {
			driver, client, _ := start(t, Options{Name: "plain.example.com"})
			r := plainRequest()
			change(r)
			_, err := client.CreateVolume(t.Context(), r)
			wantCode(t, err, codes.InvalidArgument)
			wantEqual(t, 0, len(driver.Volumes()))
		})
	}
}

func TestRestoreMustHoldItsSnapshot(t *testing.T) {
	driver, client, _ := start(t, everything())
	r := plainRequest()
	r.VolumeContentSource = fromSnapshot(driver.AddSnapshot(101))
	_, err := client.CreateVolume(t.Context(), r)
	wantCode(t, err, codes.OutOfRange)

	r.CapacityRange.RequiredBytes = 101
	response, err := client.CreateVolume(t.Context(), r)
	wantCode(t, err, codes.OK)
	wantEqual(t, r.GetVolumeContentSource(), response.GetVolume().GetContentSource())
}

func TestListingSurvivesChangesBetweenPages(t *testing.T) {
	driver, client, _ := start(t, Options{Name: "paged.example.com", ListVolumes: true, PageSize: 2})
	a, b, c, d := driver.AddVolume("a", 1), driver.AddVolume("b", 1), driver.AddVolume("c", 1), driver.AddVolume("d", 1)
	page := func(token string, want ...string) string {
		t.Helper()
		response, err := client.ListVolumes(t.Context(), &csi.ListVolumesRequest{StartingToken: token})
		wantCode(t, err, codes.OK)
		var got []string
		for _, entry := range response.GetEntries() {
			got = append(got, entry.GetVolume().GetVolumeId())
		}
		wantEqual(t, want, got)
		return response.GetNextToken()
	}
	token := page("", a, b)
	_, err := client.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: c})
	wantCode(t, err, codes.OK)
	e := driver.AddVolume("e", 1)
	wantEqual(t, "", page(token, d, e))
}

func TestBeforeHooksPreventTheEffectAndAfterHooksHideIt(t *testing.T) {
	driver, client, _ := start(t, everything())
	fault := status.Error(codes.Unavailable, "injected")
	step := func(hooks Hooks, call func() error, volumes int) {
		t.Helper()
		driver.SetHooks(hooks)
		wantCode(t, call(), codes.Unavailable)
		wantEqual(t, volumes, len(driver.Volumes()))
	}
	create := func() error {
		_, err := client.CreateVolume(t.Context(), plainRequest())
		return err
	}
	step(Hooks{BeforeCreate: func(context.Context, *request) error { return fault }}, create, 0)
	step(Hooks{AfterCreate: func(context.Context, *request, *csi.CreateVolumeResponse) error { return fault }}, create, 1)

	deletion := &csi.DeleteVolumeRequest{VolumeId: driver.Volumes()[0].ID}
	remove := func() error {
		_, err := client.DeleteVolume(t.Context(), deletion)
		return err
	}
	fail := func(context.Context, *csi.DeleteVolumeRequest) error { return fault }
	step(Hooks{BeforeDelete: fail}, remove, 1)
	step(Hooks{AfterDelete: fail}, remove, 0)
	wantEqual(t, []*csi.DeleteVolumeRequest{deletion, deletion}, driver.DeleteRequests())
}

func TestAnAlteredResponseLeavesTheVolumeAlone(t *testing.T) {
	driver, client, _ := start(t, everything())
	driver.SetHooks(Hooks{AfterCreate: func(_ context.Context, _ *request, response *csi.CreateVolumeResponse) error {
		response.Volume.CapacityBytes = 1
		return nil
	}})
	response, err := client.CreateVolume(t.Context(), plainRequest())
	wantCode(t, err, codes.OK)
	wantEqual(t, 1, response.GetVolume().GetCapacityBytes())
	wantEqual(t, 100, driver.Volumes()[0].CapacityBytes)
}

func TestCreateLandsAfterTheCallerGaveUp(t *testing.T) {
	driver, client, _ := start(t, everything())
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	release := make(chan struct{})
	driver.SetHooks(Hooks{BeforeCreate: func(ctx context.Context, _ *request) error {
		giveUp()
		<-ctx.Done()
		<-release
		return nil
	}})
	_, err := client.CreateVolume(ctx, plainRequest())
	wantCode(t, err, codes.Canceled)
	_, err = client.CreateVolume(t.Context(), plainRequest())
	wantCode(t, err, codes.Aborted)
	wantEqual(t, 0, len(driver.Volumes()))

	close(release)
	err = wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return len(driver.Volumes()) == 1, nil
	})
	if err != nil {
		t.Fatal("the volume never appeared")
	}
}

func TestStopDoesNotWaitForAStuckHook(t *testing.T) {
	driver, client, _ := start(t, everything())
	stopped := make(chan struct{})
	driver.SetHooks(Hooks{BeforeCreate: func(context.Context, *request) error {
		driver.Stop()
		close(stopped)
		return nil
	}})
	_, err := client.CreateVolume(t.Context(), plainRequest())
	wantCode(t, err, codes.Unavailable)
	<-stopped
}

func everything() Options {
	return Options{
		Name: "test.example.com", TopologyKey: zoneKey,
		Clone: true, Snapshot: true, SingleNodeMultiWriter: true, ListVolumes: true,
		ModifyVolume: true, MutableKeys: []string{"iops"},
		Publish: true, Nodes: []string{"node-1"},
	}
}

func start(t *testing.T, opts Options) (*Driver, csi.ControllerClient, string) {
	t.Helper()
	socket := socketPath(t)
	driver, err := Start(socket, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(driver.Stop)
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return driver, csi.NewControllerClient(conn), socket
}

// socketPath avoids t.TempDir, whose names can be too long for a socket.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "csi")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "csi.sock")
}

func plainRequest() *request {
	return &request{
		Name:          "data",
		CapacityRange: &csi.CapacityRange{RequiredBytes: 100},
		Parameters:    map[string]string{"type": "fast"},
		VolumeCapabilities: []*csi.VolumeCapability{{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
			AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		}},
	}
}

func zonalRequest() *request {
	r := plainRequest()
	r.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: zones("a", "b"), Preferred: zones("b", "a")}
	return r
}

func zones(names ...string) []*csi.Topology {
	var topologies []*csi.Topology
	for _, name := range names {
		topologies = append(topologies, &csi.Topology{Segments: map[string]string{zoneKey: name}})
	}
	return topologies
}

func fromSnapshot(id string) *csi.VolumeContentSource {
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
		Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: id},
	}}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %s", err, want)
	}
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
