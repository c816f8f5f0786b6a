package quota

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/sdk"
)

func TestAFigureMustFitAQuantity(t *testing.T) {
	for figure, want := range map[float64]string{9e18: "<nil>", 1e19: "usage of cpu is 1e+19; want 0 to 9.2e+18", -1: "want 0 to"} {
		if got := fmt.Sprint(check(&sdk.QuotaUsageAnswer{Usage: map[string]float64{"cpu": figure}})); !strings.Contains(got, want) {
			t.Errorf("%g: got %s, want %s", figure, got, want)
		}
	}
}
