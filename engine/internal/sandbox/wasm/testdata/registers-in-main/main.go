// A guest that registers in main, which never runs in a library.
package main

import "github.com/trimtab/trimtab/sdk"

func main() {
	sdk.HandleStorageProvision(func(*sdk.StorageProvisionInput, *sdk.Value) (*sdk.StorageProvisionAnswer, error) { return nil, nil })
}
