package store

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

// ReadText reads the files of a module's ConfigMap, and the parts that they name. Errors begin with a file's name.
func (s Store) ReadText(ctx context.Context, from *Entry) (*artifact.Source, error) {
	return readSource(ctx, s.configMaps(), from.Files)
}

// SetStatus writes a status, unless the ConfigMap has it already or is gone. The resourceVersion is a
// precondition, so that the status of one text is never written to a later text.
func (s Store) SetStatus(ctx context.Context, e *Entry, next status.Status) (written bool, err error) {
	next.Version = formatVersion
	if next == e.Status && e.Labels[stateLabel] == string(next.State) {
		return false, nil
	}
	err = kube.Patch(ctx, s.configMaps(), e.Name, kube.MetaPatch{
		ResourceVersion: e.ResourceVersion,
		Labels:          map[string]*string{stateLabel: new(string(next.State))},
		Annotations:     map[string]*string{statusAnnotation: new(encode(next))},
	})
	return err == nil, kube.IgnoreNotFound(err)
}

// ConfirmGone returns an error if the API server has a ConfigMap of the module, since a stalled watch looks like a deletion.
// kept is the ConfigMap of the module's history, or nil.
func (s Store) ConfirmGone(ctx context.Context, module string, kept *Entry) error {
	queries := []metav1.ListOptions{{FieldSelector: "metadata.name=" + module, LabelSelector: status.PointLabel + ",!" + status.ModuleLabel}}
	if validation.IsValidLabelValue(module) == nil {
		queries = append(queries, metav1.ListOptions{LabelSelector: status.PointLabel + "," + status.ModuleLabel + "=" + module})
	}
	if kept != nil && kept.History != nil && !kept.History.IsDeleted() {
		unlabelled := metav1.ListOptions{FieldSelector: "metadata.name=" + kept.History.Source, LabelSelector: "!" + status.PointLabel}
		queries = append(queries, unlabelled)
	}
	for _, query := range queries {
		found, err := s.configMaps().List(ctx, query)
		if err != nil {
			return err
		}
		if len(found.Items) > 0 {
			return fmt.Errorf("the cache has yet to show ConfigMap %s", found.Items[0].Name)
		}
	}
	return nil
}
