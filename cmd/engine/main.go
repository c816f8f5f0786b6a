// Command engine runs Trimtab, and tests, packs and pushes its modules.
package main

import (
	"errors"
	"os"

	"github.com/trimtab/trimtab/engine"
)

func main() {
	if err := engine.Command().Execute(); err != nil {
		var coded interface{ ExitStatus() int }
		if errors.As(err, &coded) {
			os.Exit(coded.ExitStatus())
		}
		os.Exit(2)
	}
}
