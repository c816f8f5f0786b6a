// One small decision, for benchmarks and swaps. ../small-rego is the same in Rego.
package main

import "github.com/trimtab/trimtab/sdk"

func init() { sdk.HandleStorageProvision(decide) }

func main() {}

type settings struct{ volumeType string }

func (s *settings) Configure(v sdk.Value) error {
	s.volumeType = v.Get("type").Text("very-fast")
	return nil
}

func decide(in *sdk.StorageProvisionInput, s *settings) (*sdk.StorageProvisionAnswer, error) {
	if in.Namespace.Labels["tier"] != "gold" {
		return nil, nil
	}
	return &sdk.StorageProvisionAnswer{
		Parameters:    map[string]string{"type": s.volumeType},
		CapacityBytes: new(max(in.Claim.RequestBytes, 10<<30)),
		ReclaimPolicy: new("Retain"),
	}, nil
}
