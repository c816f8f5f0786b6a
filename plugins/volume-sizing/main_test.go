package main

import (
	"math"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/sdk"
)

func TestSizes(t *testing.T) {
	var s settings
	if err := sdk.ParseSettings(`{"headroomPercent": 1000, "step": "4Gi", "maxSize": "1024Ti"}`, &s); err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[int64]int64{1: 4 << 30, 1 << 30: 12 << 30, 1<<50 - 1: 1 << 50, math.MaxInt64: math.MaxInt64} {
		answer, err := decide(&sdk.StorageProvisionInput{Claim: sdk.Claim{RequestBytes: asked}}, &s)
		if err != nil {
			t.Fatal(err)
		}
		got := asked
		if answer.CapacityBytes != nil {
			got = *answer.CapacityBytes
		}
		if got != want {
			t.Errorf("asked for %d: got %d, want %d", asked, got, want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for json, want := range map[string]string{
		`{"step": 0}`:               "settings.step",
		`{"step": "1.5GB"}`:         "settings.step",
		`{"maxSize": "9999999Ti"}`:  "settings.maxSize",
		`{"headroomPercent": -1}`:   "settings.headroomPercent",
		`{"headroomPercent": "5%"}`: "settings.headroomPercent",
		`{"headroom": 5}`:           "settings.headroom",
	} {
		if err := sdk.ParseSettings(json, new(settings)); err == nil || !strings.HasPrefix(err.Error(), want+":") {
			t.Errorf("%s: got %v, want an error about %s", json, err, want)
		}
	}
}
