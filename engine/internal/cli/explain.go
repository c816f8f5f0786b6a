package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/telemetry"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Show what the modules are asked about an object, and what comes of it",
		Example: `  engine explain pod/web-0 -n shop
  engine explain pvc/data -n shop --as-test >> fast-disks/tests.yaml`,
		Args: cobra.RangeArgs(1, 2),
	}
	flags := cmd.Flags()
	target := clusterFlagsAs(flags, "engine-namespace", "")
	limits := limitFlags(flags)
	output := formatFlag(cmd, "")
	flags.StringVarP(&target.overrides.Context.Namespace, "namespace", "n", "", "the object's namespace (default the kubeconfig's)")
	// TRIMTAB_NAMESPACE and the config file mean the engine's, here as everywhere.
	flags.Lookup("namespace").Annotations = map[string][]string{settingKey: {""}}
	flags.Lookup("engine-namespace").Annotations = map[string][]string{settingKey: {"namespace"}}
	only := flags.String("point", "", "explain only this point")
	module := flags.String("module", "", "explain only this module's point; with --as-test, whose answers the cases get")
	asTest := flags.Bool("as-test", false, "print cases for tests.yaml")
	cmd.MarkFlagsMutuallyExclusive("as-test", "output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		adoptLimits(cmd, target)
		loader, err := limits.loader()
		if err != nil {
			return err
		}
		defer loader.Close()
		if *only != "" {
			if err := loader.CheckPoint(*only); err != nil {
				return fmt.Errorf("--point: %w", err)
			}
		}
		session, err := openDryRun(cmd, target, loader)
		if err != nil {
			return err
		}
		defer session.close()
		if *module != "" {
			own, err := named(cmd, session.store, session.modules, *module)
			if err != nil {
				return err
			}
			*only = own[0].Point
		}
		namespace, _, _ := target.clientConfig().Namespace() // openDryRun has read the same file
		found, err := session.explain(cmd.Context(), strings.Join(args, "/"), namespace, *only)
		switch {
		case err != nil:
			return err
		case *asTest:
			return found.printCases(cmd, *module)
		case *output != "":
			return output.print(cmd.OutOrStdout(), found)
		}
		return found.print(cmd)
	}
	return cmd
}

func (session *dryRunSession) explain(ctx context.Context, reference, namespace, only string) (*explanation, error) {
	found, err := session.find(ctx, reference, namespace)
	if err != nil {
		return nil, err
	}
	session.Set.Try(nil, func(t decision.Trial) {
		e := explained{
			Point:       t.Point,
			Detail:      t.Subject.Detail,
			DecidedOnce: app.PointNamed(t.Point).DecidedOnce,
			Input:       t.Input.AppendJSON(nil),
			Modules:     []telemetry.Call{},
			Outcome:     t.Before.Outcome,
		}
		for _, r := range t.Before.Calls {
			e.Modules = append(e.Modules, telemetry.CallOf(r))
		}
		found.Decisions = append(found.Decisions, e) // no lock: a single object is decided on one goroutine
	})
	if session.engines == nil && only == "" {
		return nil, fmt.Errorf("no engine is running in namespace %s; name another with --engine-namespace, or give --point",
			session.store.Namespace)
	}
	for _, p := range app.Points() {
		if p.Name == only || (only == "" && session.served(p.Name)) {
			if err := session.walk(ctx, p.Name); err != nil {
				return nil, fmt.Errorf("%s: %w", p.Name, err)
			}
		}
	}
	found.Skipped = session.skipped
	return found, nil
}

// find looks up KIND/NAME, with the short names that kubectl accepts, and limits the session to that object.
func (session *dryRunSession) find(ctx context.Context, reference, namespace string) (*explanation, error) {
	kind, name, _ := strings.Cut(reference, "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q names no object; want KIND/NAME, such as pod/web-0, and -n for its namespace", reference)
	}
	discovered := memory.NewMemCacheClient(session.host.Control.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovered), discovered, nil)
	gvk, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the cluster has no kind %q", kind)
	}
	if err != nil {
		return nil, err
	}
	mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		namespace = ""
	}
	client, err := session.host.Metadata(1)
	if err != nil {
		return nil, err
	}
	obj, err := client.Resource(mapping.Resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && namespace != "" {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	if err != nil {
		return nil, err
	}
	session.Only = &dryrun.Target{Resource: mapping.Resource.GroupResource(), Namespace: namespace, Name: name}
	found := &explanation{Object: decision.About(gvk.GroupVersion().String(), gvk.Kind, obj, ""), Decisions: []explained{}}
	record := obj.Annotations[view.DecidedBy]
	// A claim's record is on its volume, where its owner cannot change it.
	if core := session.host.Client.CoreV1(); session.Only.Resource.String() == "persistentvolumeclaims" {
		record = ""
		if claim, err := core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{}); err == nil && claim.Spec.VolumeName != "" {
			if pv, err := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); err == nil {
				record = pv.Annotations[view.DecidedBy]
			}
		}
	}
	found.DecidedBy = decision.ParseAnnotation(record)
	return found, nil
}
