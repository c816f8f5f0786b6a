// Package engine is Trimtab's host: it runs Kubernetes controllers, and asks
// Rego and Wasm modules for their decisions.
package engine

import (
	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/cli"
)

// Command returns the root command, which prints its own errors. An error with
// an ExitStatus method asks for that status; any other means 2, could not run.
func Command() *cobra.Command { return cli.Root() }
