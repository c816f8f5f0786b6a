package main

import (
	"math"
	"testing"

	"github.com/trimtab/trimtab/sdk"
)

func TestIOPSFollowTheSize(t *testing.T) {
	var s settings
	if err := sdk.ParseSettings(`{}`, &s); err != nil {
		t.Fatal(err)
	}
	for size, want := range map[int64]string{4 << 30: "100", 100 << 30: "1000", 100<<30 + 1: "1010", math.MaxInt64: "64000"} {
		answer, err := decide(&sdk.StorageProvisionInput{
			Claim: sdk.Claim{RequestBytes: size},
			Class: sdk.StorageClass{Provisioner: "kubernetes.io/aws-ebs", Parameters: map[string]string{"TYPE": "io1", "iopsPerGB": "10"}},
		}, &s)
		if err != nil || answer.Parameters["iops"] != want {
			t.Errorf("%d bytes: got %+v, %v; want %s IOPS", size, answer, err, want)
		}
	}
}

func TestAnEmptyRangeOfIOPSIsRefused(t *testing.T) {
	if err := sdk.ParseSettings(`{"minIOPS": 500, "maxIOPS": 400}`, new(settings)); err == nil {
		t.Error("the settings were accepted")
	}
}
