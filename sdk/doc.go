// Package sdk holds the types of Trimtab's decision points, and turns a Go
// function into a Wasm module that answers at one of them.
//
// A plugin is one function, registered in init:
//
//	func init() { sdk.HandleStorageProvision(decide) }
//
//	func decide(in *sdk.StorageProvisionInput, settings *sdk.Value) (*sdk.StorageProvisionAnswer, error) {
//		if in.Namespace.Labels["tier"] != "gold" {
//			return nil, nil // abstain
//		}
//		return &sdk.StorageProvisionAnswer{ReclaimPolicy: new("Retain")}, nil
//	}
//
//	func main() {} // never runs
//
// `engine test` and `engine push` build it; by hand that is
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm
//
// The function is ordinary Go, so `go test` calls it directly. It must be pure:
// the host runs several instances, restarts them at will and may cache answers.
// The input and its maps are reused for the next call. The function may change
// them and put them in its answer, but must copy any that it keeps for longer.
//
// In an answer, nil means "not set" and every other value counts, zero and the
// empty list included.
package sdk

//go:generate go run ../hack/gen -root ..
