package app

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/modules/registry"
)

func TestEveryControllerWithPointsHasAPreview(t *testing.T) {
	o := BindFlags(pflag.NewFlagSet("run", pflag.ContinueOnError))
	for _, c := range Controllers() {
		if _, previews := o.ofController[c.Name].(controller.Previewer); previews != (len(c.Points) > 0) {
			t.Errorf("%s has %d points, and Previewer is %t", c.Name, len(c.Points), previews)
		}
	}
}

func TestADryRunHasTheOptionsOfTheEngine(t *testing.T) {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	engine := BindFlags(flags)
	err := flags.Parse([]string{
		"--replace=storage,node-ipam,eviction,garbage", "--csi-address=/a,/b", "--default-fstype=ext4", "--feature-gates=Topology=false",
		"--immediate-topology=false", "--logtostderr", "--enable-capacity=false", "--cluster-cidr=10.244.0.0/16", "--node-cidr-mask-size=26",
		"--eviction-taints=a=b,c", "--node-eviction-rate=0.5", "--max-endpoints-per-slice=7", "--hold-after-unload=1h",
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := engine.Complete(); err != nil {
		t.Fatal(err)
	}
	settings := engine.settings()
	settings["flag-of-a-later-version"] = "1"
	for _, c := range Controllers() {
		dryRun, err := optionsFrom(settings, c.Name)
		if err != nil {
			t.Fatal(err)
		}
		everyField := cmp.Exporter(func(reflect.Type) bool { return true })
		if diff := cmp.Diff(engine.ofController[c.Name], dryRun.ofController[c.Name], everyField, cmpopts.IgnoreTypes(flags)); diff != "" {
			t.Errorf("%s (-engine +dry run):\n%s", c.Name, diff)
		}
	}
}

func TestADryRunStandsForTheInstancesThatRunTheController(t *testing.T) {
	replica := func(instance, replace string) registry.Engine {
		return registry.Engine{
			Points:   []string{"storage.provision", "cronjob.run"},
			Settings: map[string]string{InstanceSetting: instance, replaceSetting: replace},
		}
	}
	engines := []registry.Engine{replica("c", ""), replica("b", "cronjob"), replica("a", ""), replica("c", "")}
	for point, want := range map[string][]string{"storage.provision": {"a", "b", "c"}, "cronjob.run": {"b"}, "quota.usage": {""}} {
		var got []string
		for _, settings := range previewSettings(controllerOf(point), point, engines) {
			got = append(got, settings[InstanceSetting])
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", point, diff)
		}
	}
}
