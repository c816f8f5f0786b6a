package doctor

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/trimtab/trimtab"
	"github.com/trimtab/trimtab/engine/internal/installation"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const applyDefinitions = "engine crds | kubectl apply --server-side --force-conflicts -f -"

// definition is the part of a CustomResourceDefinition that the engine depends on.
type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Versions []struct {
			Name         string `json:"name"`
			Served       bool   `json:"served"`
			Subresources struct {
				Status *struct{} `json:"status"`
			} `json:"subresources"`
			Schema struct {
				Root fieldSchema `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

type fieldSchema struct {
	Properties map[string]fieldSchema `json:"properties"`
	Items      *fieldSchema           `json:"items"`
}

// features names each version, subresource and field that a definition serves.
func (d definition) features() (all []string) {
	for _, version := range d.Spec.Versions {
		if !version.Served {
			continue
		}
		all = append(all, version.Name)
		if version.Subresources.Status != nil {
			all = append(all, version.Name+"/status")
		}
		all = append(all, version.Schema.Root.fields(version.Name)...)
	}
	return all
}

func (s fieldSchema) fields(path string) (all []string) {
	if s.Items != nil {
		return s.Items.fields(path)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		all = append(all, path+"."+name)
		all = append(all, s.Properties[name].fields(path+"."+name)...)
	}
	return all
}

// missingFrom returns what installed lacks of d, less the parts of anything that is missing as a whole.
// A newer definition lacks nothing, since fields are only ever added.
func (d definition) missingFrom(installed definition) (missing []string) {
	has := sets.New(installed.features()...)
	for _, feature := range d.features() {
		isPart := func(whole string) bool { return strings.HasPrefix(feature, whole+".") || feature == whole+"/status" }
		if !has.Has(feature) && !slices.ContainsFunc(missing, isPart) {
			missing = append(missing, feature)
		}
	}
	return missing
}

// Definitions returns the manifest of each CustomResourceDefinition of this release.
func Definitions() (manifests [][]byte, _ error) {
	files, err := fs.Glob(trimtab.Sources(), "deploy/chart/crds/*.yaml")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		text, err := fs.ReadFile(trimtab.Sources(), file)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, text)
	}
	return manifests, nil
}

// checkDefinitions compares the cluster's definitions with this release's. Helm installs them once, and never upgrades them.
func (e *checker) checkDefinitions(ctx context.Context) (findings []Finding, _ error) {
	manifests, err := Definitions()
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		var shipped definition
		if err := yaml.Unmarshal(manifest, &shipped); err != nil {
			return findings, err
		}
		finding, err := e.checkDefinition(ctx, shipped)
		if err != nil {
			return findings, err
		}
		findings = append(findings, finding)
	}
	return findings, nil
}

func (e *checker) checkDefinition(ctx context.Context, shipped definition) (Finding, error) {
	resource := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	stored, err := kube.Fetch(ctx, e.host.Live, kube.Custom(resource, kube.ClusterScoped), shipped.Name)
	switch {
	case apierrors.IsNotFound(err) && e.hasEngine(e.host.Namespace):
		return e.missingDefinition(shipped), nil
	case apierrors.IsNotFound(err):
		return ok("%s is not defined yet; helm install defines it", shipped.Name), nil
	case err != nil:
		return Finding{}, err
	}

	var installed definition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &installed); err != nil {
		return Finding{}, err
	}
	if missing := shipped.missingFrom(installed); missing != nil {
		return problem(applyDefinitions, "%s is older than this engine's, and lacks %s", shipped.Name, strings.Join(missing, ", ")), nil
	}
	return ok("%s has all that this engine uses", shipped.Name), nil
}

// missingDefinition is a problem only for an engine that may serve webhooks. A sidecar uses no definition.
func (e *checker) missingDefinition(shipped definition) Finding {
	home := e.host.Namespace
	if slices.ContainsFunc(e.runningIn(home), mayServeWebhooks) || slices.ContainsFunc(e.deployedIn(home), installation.Deployed.FromChart) {
		return problem(applyDefinitions, "%s is not defined", shipped.Name)
	}
	return ok("%s is not defined, and no engine here uses it", shipped.Name)
}
