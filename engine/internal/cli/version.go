package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

//nolint:gochecknoglobals // hack/release sets it, and the linker can set nothing else
var releaseVersion string

// buildVersion is a release's, or what go install or go build stamped from the module's tag or commit.
func buildVersion() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the engine's version", Example: "  engine version -o json", Args: cobra.NoArgs}
	output := formatFlag(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		v := struct {
			Version  string `json:"version"`
			ABI      int    `json:"abi"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{buildVersion(), 1, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *output != "" {
			return output.print(cmd.OutOrStdout(), v)
		}
		cmd.Printf("trimtab %s, Wasm ABI %d, %s %s\n", v.Version, v.ABI, v.Go, v.Platform)
		return nil
	}
	return cmd
}
