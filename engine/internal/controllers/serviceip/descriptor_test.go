package serviceip

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/trimtab/trimtab/engine/internal/controller"
)

func TestRepairIsOnByDefaultInTheStockControllersPlace(t *testing.T) {
	for _, c := range []struct {
		args          string
		replace, want bool
	}{
		{"", false, false},
		{"", true, true},
		{"--repair", false, true},
		{"--repair=false", true, false},
	} {
		flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
		o := bindFlags(flags).(*runFlags)
		if err := errors.Join(flags.Parse(strings.Fields(c.args)), o.Complete(controller.Mode{On: true, Replace: c.replace})); err != nil {
			t.Fatal(err)
		}
		if o.Repair != c.want {
			t.Errorf("%+v: got %t", c, o.Repair)
		}
	}
}
