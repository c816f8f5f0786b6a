// Command engine runs Trimtab, and tests, packs and pushes its modules.
package main

import (
	"errors"
	"os"

	"github.com/trimtab/trimtab/engine"
)

func main() {
	if err := engine.Command().Execute(); err != nil {
		var coded interface{ ExitCode() int }
		if errors.As(err, &coded) {
			os.Exit(coded.ExitCode())
		}
		os.Exit(2)
	}
}
