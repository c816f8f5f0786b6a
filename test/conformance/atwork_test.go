package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAStockControllerThatIsOnFailsTheRun(t *testing.T) {
	var log strings.Builder
	for _, name := range stockControllers() {
		fmt.Fprintf(&log, "] \"Warning: controller is disabled\" controller=%q\n", name)
	}
	if err := checkStockIsOff(log.String()); err != nil {
		t.Fatal(err)
	}
	on := strings.Replace(log.String(), `"Warning: controller is disabled" controller="cronjob`, `"Started controller" controller="cronjob`, 1)
	wantError(t, checkStockIsOff(on), "has not disabled cronjob-controller")
}

func TestACanaryThatSawAStockControllerFailsTheRun(t *testing.T) {
	const metrics = `
trimtab_stock_controller_off{controller="endpoints"} 1
trimtab_stock_controller_off{controller="garbage"} 1
trimtab_stock_controller_off{controller="quota"} 1
`
	if err := checkCanaries(metrics); err != nil {
		t.Fatal(err)
	}
	wantError(t, checkCanaries(strings.Replace(metrics, `"garbage"} 1`, `"garbage"} 0`, 1)), "the canary of garbage")
}
