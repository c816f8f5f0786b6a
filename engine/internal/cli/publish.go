package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/oci"
)

// registryTimeout allows for a large file on a slow line.
const registryTimeout = 2 * time.Minute

func registryClient() (oci.Client, error) {
	return oci.Client{Timeout: registryTimeout}.WithDockerCredentials()
}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish DIR oci://HOST/REPO[:TAG]",
		Short: "Test a Wasm module, upload its file to a registry, and print the line for module.yaml",
		Long: `Test a Wasm module, upload its file to a registry, and print the line for module.yaml.
With that line, pack and push deliver the module without the file, and the engine
fetches it. The credentials are those of docker login.`,
		Example: "  engine publish batch-discount oci://registry.example.com/policies/batch-discount",
		Args:    cobra.ExactArgs(2),
	}
	flags := localFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := oci.Parse(args[1])
		if err != nil {
			return err
		}
		client, err := registryClient()
		if err != nil {
			return err
		}
		w, m, err := flags.openOne(cmd, args[0])
		if err != nil {
			return err
		}
		defer w.close()

		file, wasm := m.Source.Wasm()
		if file == "" {
			return fmt.Errorf("%s is Rego, which is small enough for Git; deliver it with engine pack or engine push", args[0])
		}
		if err := m.loaded.Verify(cmd.Context(), m.Source); err != nil {
			return negativeResult{fmt.Errorf("%w\nnothing was published", err)}
		}
		published, err := client.Publish(cmd.Context(), target, wasm)
		if err != nil {
			return fmt.Errorf("publish to %w", err)
		}
		cmd.Println("wasm:", published)
		return nil
	}
	return cmd
}

func resolveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resolve oci://HOST/REPO:TAG",
		Short:   "Print the line for module.yaml that names a tag's Wasm by its digest",
		Example: "  engine resolve oci://registry.example.com/policies/batch-discount:v2",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tagged, err := oci.Parse(args[0])
			if err != nil {
				return err
			}
			client, err := registryClient()
			if err != nil {
				return err
			}
			pinned, err := client.Resolve(cmd.Context(), tagged)
			if err == nil {
				cmd.Println("wasm:", pinned)
			}
			return err
		},
	}
}

// fetch gets the file of the module's wasm line, unless the folder has it.
func (m *localModule) fetch(ctx context.Context) error {
	if !m.Source.NeedsFetch() {
		return nil
	}
	client, err := registryClient()
	if err != nil {
		return err
	}
	wasm, err := client.Fetch(ctx, m.Source.Remote, artifact.MaxFetched)
	if err != nil {
		return fmt.Errorf("%s: its Wasm cannot be fetched: %w", m.Name, err)
	}
	m.Source = m.Source.WithFetched(wasm)
	return nil
}

// checkPublished refuses to deliver a wasm line that is out of date. The cluster would run other code than was tested.
func (w *workspace) checkPublished() error {
	var errs []error
	for _, m := range w.modules {
		if m.err == nil && m.Source.Unpublished != nil {
			errs = append(errs, fmt.Errorf("%s/%w; replace the line by what this prints: engine publish %s %s",
				m.Name, m.Source.Unpublished, m.dir, m.Source.Remote.Repository()))
		}
	}
	return errors.Join(errs...)
}
