// Command go is a Wasm module that tags a volume with its namespace's owner, and caps its size.
package main

import (
	"errors"
	"strconv"

	"github.com/trimtab/trimtab/sdk"
)

func init() { sdk.HandleStorageProvision(decide) }

func main() {}

type settings struct {
	annotation string
	maxBytes   int64
}

func (s *settings) Configure(v sdk.Value) error {
	v.Only("annotation", "maxBytes")
	s.annotation, s.maxBytes = v.Get("annotation").Text(""), v.Get("maxBytes").Int(0)
	if !v.Get("annotation").Exists() || s.maxBytes <= 0 {
		return errors.New("settings: want an annotation and a positive maxBytes")
	}
	return nil
}

func decide(in *sdk.StorageProvisionInput, s *settings) (*sdk.StorageProvisionAnswer, error) {
	switch owner, owned := in.Namespace.Annotations[s.annotation]; {
	case !owned:
		return nil, nil
	case owner == "":
		return nil, errors.New("the namespace's owner is empty")
	case in.Claim.RequestBytes > s.maxBytes:
		return &sdk.StorageProvisionAnswer{Deny: new(owner + " may claim at most " + strconv.FormatInt(s.maxBytes, 10) + " bytes")}, nil
	default:
		return &sdk.StorageProvisionAnswer{Parameters: map[string]string{"tagSpecification_1": "owner=" + owner}}, nil
	}
}
