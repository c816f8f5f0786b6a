// Command volume-sizing is a Wasm module that gives volumes headroom, round
// sizes and a default file system.
package main

import (
	"strings"

	"github.com/trimtab/trimtab/sdk"
)

func init() { sdk.HandleStorageProvision(decide) }

func main() {}

func decide(in *sdk.StorageProvisionInput, s *settings) (*sdk.StorageProvisionAnswer, error) {
	var answer sdk.StorageProvisionAnswer
	if size := s.size(in.Claim.RequestBytes); size > in.Claim.RequestBytes {
		answer.CapacityBytes = &size
	}
	if s.fsType != "" && needsFileSystem(in) {
		answer.FSType = &s.fsType
	}
	return &answer, nil
}

func (s *settings) size(asked int64) int64 {
	if asked >= s.maxSize {
		return asked
	}
	padded := asked + (asked*s.headroomPercent+99)/100
	return min((padded+s.step-1)/s.step*s.step, s.maxSize)
}

// needsFileSystem is false for a copy, which has its source's.
func needsFileSystem(in *sdk.StorageProvisionInput) bool {
	for key := range in.Class.Parameters {
		if key == "csi.storage.k8s.io/fstype" || strings.EqualFold(key, "fsType") {
			return false
		}
	}
	return in.Claim.VolumeMode != "Block" && in.Claim.DataSource == nil
}
