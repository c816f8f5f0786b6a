package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// writes reports whether this replica is the one that writes statuses and collects unused objects.
// No election is needed: if two replicas briefly both do so, they write the same thing.
func (r *Registry) writes(live []*Replica) bool {
	return len(live) > 0 && live[0].Name == r.self.name
}

func (r *Registry) writeStatus(ctx context.Context, name string) (kube.Result, error) {
	live, _ := r.replicas()
	current, older := r.sources(name)
	if !r.writes(live) || current == nil {
		return kube.Result{}, nil
	}
	for _, e := range older {
		message := fmt.Sprintf("ConfigMap %s is newer, so it is the text of module %s; to go back to this one, delete that one",
			current.Name, name)
		if err := r.setStatus(ctx, e, Status{State: Superseded, Message: message}); err != nil {
			return kube.Result{}, err
		}
	}
	if status, known := r.sumUp(name, current, live); known {
		return kube.Result{}, r.setStatus(ctx, current, status)
	}
	return kube.Result{}, nil
}

// sumUp combines the replicas' reports into a status. It trusts only reports about
// the ConfigMap's present text, and known is false until there is one.
func (r *Registry) sumUp(name string, from *Entry, live []*Replica) (status Status, known bool) {
	var lastGood Saved
	h := r.cachedHistory(name)
	if i := h.LastGood(); i >= 0 {
		lastGood = h.Revisions[i]
	}
	point := from.Point
	pinned := h.Pins(from)
	loadedState := Active
	if from.Module == "" || pinned {
		point = lastGood.Point
	}
	var servers, behind int
	var waiting, warning string
	for _, p := range live {
		line, reported := p.Modules[name]
		upToDate := reported && line.Fingerprint == from.Fingerprint
		if status.Active == "" || line.Active == lastGood.Revision {
			status.Active = cmp.Or(line.Active, status.Active)
		}
		if upToDate {
			known = true
			status.Observed = line.Observed
			status.Message = cmp.Or(status.Message, line.Error)
			waiting = cmp.Or(waiting, line.Waiting)
			warning = cmp.Or(warning, line.Warning)
		}
		if slices.Contains(p.Points, point) {
			servers++
			due := line.Observed
			if pinned {
				due = lastGood.Revision
			}
			wrongRevision := from.Module != "" && line.Active != due
			if !upToDate || line.Active == "" || wrongRevision {
				behind++
			} else if line.Shadow != nil {
				loadedState = Shadow
			}
		}
	}
	switch unknown := r.loader.CheckPoint(point); {
	case pinned && servers > 0 && behind == 0:
		status.State = RolledBack
		status.Message = "an earlier revision serves until the text changes, or until engine rollback --undo " + name
	case status.Message != "" && !pinned:
		status.State = Failed
	case servers == 0 && unknown != nil:
		status.State = Failed
		status.Message = Shorten(fmt.Sprintf("%s: label %s: %v", from.Name, PointLabel, unknown))
	case servers == 0:
		status.State = Unserved
		status.Message = fmt.Sprintf("no engine runs %s; start one with %s", point, r.howToServe[point])
	case behind > 0:
		status.State = Pending
		status.Message = fmt.Sprintf("%d of %d replicas have loaded it", servers-behind, servers)
		if waiting != "" {
			status.Message += "; " + waiting
		}
	default:
		status.State = loadedState
		status.Message = warning
	}
	if from.Module == "" {
		status.Observed = status.Active
		status.Message = r.relabelHint(name, from.Name, point)
	}
	return status, known
}

func (r *Registry) relabelHint(module, configMap, point string) string {
	labels := PointLabel + "=" + point
	if module != configMap {
		labels += " " + ModuleLabel + "=" + module
	}
	return fmt.Sprintf("warning: the label %s is gone, so edits are not loaded and the last good revision serves; "+
		"run kubectl -n %s label configmap %s %s, or delete the ConfigMap to unload it",
		PointLabel, r.host.Namespace, configMap, labels)
}

// setStatus has the resourceVersion as a precondition, so that the status of one
// text is never written to a later text.
func (r *Registry) setStatus(ctx context.Context, e *Entry, status Status) error {
	status.Version = formatVersion
	if status == e.Status && e.Labels[stateLabel] == string(status.State) {
		return nil
	}
	err := kube.Patch(ctx, r.configMaps, e.Name, kube.MetaPatch{
		ResourceVersion: e.ResourceVersion,
		Labels:          map[string]*string{stateLabel: new(string(status.State))},
		Annotations:     map[string]*string{statusAnnotation: new(encode(status))},
	})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case e.Module == "":
		r.host.Events.Event(e.Reference(), corev1.EventTypeWarning, "LabelLost", status.Message)
	case status.State == Active:
		r.host.Events.Eventf(e.Reference(), corev1.EventTypeNormal, "Activated", "revision %s serves %s",
			artifact.Short(status.Active), e.Point)
	case status.State == Shadow:
		r.host.Events.Eventf(e.Reference(), corev1.EventTypeNormal, "Shadowing", "revision %s is asked at %s, and decides nothing",
			artifact.Short(status.Active), e.Point)
	case status.State == Failed, status.State == Unserved, status.State == RolledBack:
		r.host.Events.Event(e.Reference(), corev1.EventTypeWarning, string(status.State), status.Message)
	}
	return nil
}
