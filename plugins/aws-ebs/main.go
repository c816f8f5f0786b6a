// Command aws-ebs is a Wasm module that reads a legacy EBS StorageClass as the
// in-tree provisioner did. policies/aws-ebs is the same in Rego.
package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/trimtab/trimtab/sdk"
)

func init() { sdk.HandleStorageProvision(decide) }

func main() {}

type settings struct {
	provisioners, types []string
	defaultType         string
	minIOPS, maxIOPS    int64
}

func (s *settings) Configure(v sdk.Value) error {
	v.Only("provisioners", "defaultType", "types", "minIOPS", "maxIOPS")
	s.provisioners = v.Get("provisioners").Texts("kubernetes.io/aws-ebs")
	s.defaultType = v.Get("defaultType").Text("gp2")
	s.types = v.Get("types").Texts("gp2", "gp3", "gp3a", "io1", "io2", "io2a", "sc1", "st1", "standard")
	s.minIOPS, s.maxIOPS = v.Get("minIOPS").Int(100), v.Get("maxIOPS").Int(64000)
	switch {
	case !slices.Contains(s.types, s.defaultType):
		return errors.New("settings.defaultType must be one of settings.types")
	case s.minIOPS < 1 || s.minIOPS > s.maxIOPS:
		return errors.New("settings.minIOPS and maxIOPS must be whole numbers above 0, in that order")
	}
	return nil
}

func decide(in *sdk.StorageProvisionInput, s *settings) (*sdk.StorageProvisionAnswer, error) {
	if !slices.Contains(s.provisioners, in.Class.Provisioner) {
		return nil, nil
	}
	answer, denial := translate(in, s)
	if denial != "" {
		return &sdk.StorageProvisionAnswer{Deny: &denial}, nil
	}
	return answer, nil
}

func translate(in *sdk.StorageProvisionInput, s *settings) (answer *sdk.StorageProvisionAnswer, denial string) {
	c, denial := readClass(in.Class.Parameters, s.defaultType)
	if denial == "" {
		denial = c.check(s.types)
	}
	if denial != "" {
		return nil, denial
	}
	answer = &sdk.StorageProvisionAnswer{RemoveParameters: c.consumed(), Parameters: map[string]string{"type": c.typeOrDefault.value}}
	if c.computesIOPS() {
		iops := wholeNumber(c.iopsPerGB.value) * gibibytes(in.Claim.RequestBytes)
		answer.Parameters["iops"] = strconv.FormatInt(min(max(iops, s.minIOPS), s.maxIOPS), 10)
	}
	for _, p := range []parameter{c.zone, c.zones} {
		if !p.given() {
			continue
		}
		if answer.Zones = pickZones(p.value, in.Zones); len(answer.Zones) == 0 {
			return nil, p.fault("names no zone that this claim may use")
		}
	}
	return answer, ""
}

// gibibytes rounds up, as EBS does.
func gibibytes(bytes int64) int64 { return (bytes-1)>>30 + 1 }

// pickZones keeps the order of allowed, which spreads a StatefulSet.
func pickZones(list string, allowed []string) []string {
	var wanted []string
	for zone := range strings.SplitSeq(list, ",") {
		if zone = strings.TrimSpace(zone); zone != "" && !slices.Contains(wanted, zone) {
			wanted = append(wanted, zone)
		}
	}
	if len(allowed) == 0 {
		return wanted
	}
	return slices.DeleteFunc(slices.Clone(allowed), func(zone string) bool { return !slices.Contains(wanted, zone) })
}
