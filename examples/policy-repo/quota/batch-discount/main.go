// Command batch-discount is a module that charges half for the CPU of pods that may be preempted.
package main

import "github.com/trimtab/trimtab/sdk"

func init() { sdk.HandleQuotaUsage(decide) }

func main() {}

type settings struct{ priorityClass string }

func (s *settings) Configure(v sdk.Value) error {
	v.Only("priorityClass")
	s.priorityClass = v.Get("priorityClass").Text("batch")
	return nil
}

func decide(in *sdk.QuotaUsageInput, s *settings) (*sdk.QuotaUsageAnswer, error) {
	if class := in.Object.PriorityClass; class == nil || *class != s.priorityClass {
		return nil, nil
	}
	return &sdk.QuotaUsageAnswer{Usage: map[string]float64{"requests.cpu": in.Usage["requests.cpu"] / 2}}, nil
}
