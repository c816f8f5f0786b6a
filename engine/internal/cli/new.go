package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/modules/scaffold"
)

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a module that builds and passes its tests",
		Long: `Start a module that builds and passes its tests.

The SDK and the editors' schemas are written into the folder, so it needs neither
a checkout nor a network. Rust also needs serde and serde_json from cargo.`,
		Example: "  engine new fast-disks --point storage.provision\n  engine new fast-disks --point storage.provision --lang go\n" +
			"  engine new our-timeouts --from pool-timeouts\n  engine new --repo policies",
		Args: oneFolder,
	}
	point := cmd.Flags().String("point", "", "the point to answer at, of: "+strings.Join(app.PointNames(), ", "))
	language := cmd.Flags().String("lang", "", "one of "+strings.Join(scaffold.Languages(), ", ")+" (default rego)")
	from := cmd.Flags().String("from", "", "a shipped `module` to copy, of: "+strings.Join(scaffold.Shipped(), ", "))
	repository := cmd.Flags().Bool("repo", false, "start a repository of modules, with a shared library, scenarios and a pipeline")
	cmd.MarkFlagsMutuallyExclusive("point", "from", "repo")
	cmd.MarkFlagsMutuallyExclusive("lang", "repo")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		write := scaffold.Module{Dir: args[0], Point: *point, From: *from, Language: *language}.Write
		if *repository {
			write = func() ([]string, error) { return scaffold.WriteRepository(args[0]) }
		} else if *point == "" && *from == "" {
			return errors.New("give --from and a shipped module, or --point and one of: " + strings.Join(app.PointNames(), ", "))
		}
		files, err := write()
		if err != nil {
			return fmt.Errorf("start %s: %w", args[0], err)
		}
		cmd.Printf("wrote %s in %s\nnext: engine test %[2]s\n", strings.Join(files, ", "), args[0])
		return nil
	}
	return cmd
}

func refreshCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "refresh DIR",
		Short: "Replace modules' copies of the SDK and of the schemas by this release's",
		Long: `Replace modules' copies of the SDK and of the schemas by this release's.
DIR is a module's folder, or a repository. A module in Go or Rust then builds to
a new revision, which may need an engine of this release.`,
		Example: "  engine refresh .",
		Args:    oneFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			changed, err := scaffold.Refresh(args[0])
			for _, dir := range changed {
				cmd.Println("refreshed", dir)
			}
			if err == nil && changed == nil {
				cmd.Println("nothing is out of date")
			}
			return err
		},
	}
}
