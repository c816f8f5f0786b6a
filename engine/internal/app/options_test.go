package app

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestASidecarsArgumentsAreTakenAsTheyAre(t *testing.T) {
	for args, want := range map[string]struct{ sockets, controllers []string }{
		"--replace=storage":                    {[]string{"/run/csi/socket"}, []string{"storage"}},
		"--replace=storage --csi-address=/a":   {[]string{"/a"}, []string{"storage"}},
		"--replace=storage --hostpath-root=/v": {nil, []string{"cronjob", "endpoints", "eviction", "storage"}},
		"--replace=storage --enable-capacity=false --capacity-ownerref-level 2 --capacity-for-immediate-binding --node-deployment-max-delay=1m": {
			[]string{"/run/csi/socket"}, []string{"storage"},
		},
	} {
		flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
		o := BindFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil || flags.NArg() > 0 {
			t.Fatalf("%s: %v, with %v left", args, err, flags.Args())
		}
		if err := o.Complete(); err != nil {
			t.Fatal(err)
		}
		controllers := sets.List(sets.New(o.Enabled()...))
		if !slices.Equal(o.storage().CSIAddresses, want.sockets) || !slices.Equal(controllers, want.controllers) {
			t.Errorf("%s: the sockets are %v, and the controllers %v", args, o.storage().CSIAddresses, controllers)
		}
	}
}
