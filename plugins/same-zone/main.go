// Command same-zone is a Wasm module that keeps traffic in the zone that it
// comes from, as long as that zone's pods can bear it.
package main

import (
	"errors"
	"slices"

	"github.com/trimtab/trimtab/sdk"
)

// maxHints is how many zones an endpoint may be hinted for.
const maxHints = 8

func init() { sdk.HandleEndpointsSelect(decide) }

func main() {}

type settings struct {
	annotation string
	overload   float64
}

func (s *settings) Configure(v sdk.Value) error {
	v.Only("annotation", "maxOverloadPercent")
	s.annotation = v.Get("annotation").Text("trimtab.dev/same-zone")
	if s.overload = v.Get("maxOverloadPercent").Float(50) / 100; s.overload < 0 {
		return errors.New("settings.maxOverloadPercent must not be negative")
	}
	return nil
}

func decide(in *sdk.EndpointsSelectInput, s *settings) (*sdk.EndpointsSelectAnswer, error) {
	if in.Service.Annotations[s.annotation] != "true" {
		return nil, nil
	}
	var ready, cpu float64
	local := map[string]float64{}
	for _, e := range in.Endpoints {
		if e.Ready && e.Zone == "" {
			return nil, nil // kube-proxy would ignore the others' hints
		} else if e.Ready {
			ready, local[e.Zone] = ready+1, local[e.Zone]+1
		}
	}
	for _, zone := range in.Zones {
		cpu += zone.CPU
	}
	// A zone with no endpoint needs no hint: kube-proxy then uses all of them.
	var spilled []string
	for _, zone := range in.Zones {
		if has := local[zone.Name]; has > 0 && zone.CPU*ready > has*(1+s.overload)*cpu {
			spilled = append(spilled, zone.Name)
		}
	}
	if ready == 0 || len(spilled) >= maxHints {
		return nil, nil
	}
	byZone := map[string]sdk.Hint{}
	for zone := range local {
		byZone[zone] = sdk.Hint{Zones: slices.Compact(slices.Sorted(slices.Values(append([]string{zone}, spilled...))))}
	}
	answer := &sdk.EndpointsSelectAnswer{Hints: make(map[string]sdk.Hint, int(ready)), Reason: "every zone serves itself"}
	for _, e := range in.Endpoints {
		if e.Ready {
			answer.Hints[e.Pod] = byZone[e.Zone]
		}
	}
	if spilled != nil {
		answer.Reason = "zone " + spilled[0] + " has too few pods, so all serve it"
	}
	return answer, nil
}
