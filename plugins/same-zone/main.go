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
	var ready float64
	local := map[string]float64{}
	for _, e := range in.Endpoints {
		if e.Ready && e.Zone == "" {
			return nil, nil // kube-proxy would ignore the others' hints
		} else if e.Ready {
			ready, local[e.Zone] = ready+1, local[e.Zone]+1
		}
	}
	spilled := overloaded(in.Zones, local, ready, s.overload)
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

// overloaded returns the zones that all pods must serve. One with no pod needs no
// hint, since kube-proxy then uses all, but its traffic weighs on them too.
func overloaded(zones []sdk.ZoneCapacity, local map[string]float64, ready, overload float64) (spilled []string) {
	var total, shared float64
	for _, zone := range zones {
		if total += zone.CPU; local[zone.Name] == 0 {
			shared += zone.CPU
		}
	}
	for more := true; more; {
		more = false
		for _, zone := range zones {
			has := local[zone.Name]
			if has > 0 && !slices.Contains(spilled, zone.Name) && zone.CPU*ready+shared*has > has*(1+overload)*total {
				spilled, shared, more = append(spilled, zone.Name), shared+zone.CPU, true
			}
		}
	}
	return spilled
}
