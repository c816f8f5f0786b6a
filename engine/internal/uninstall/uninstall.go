// Package uninstall helps each controller undo its changes to other objects
// during `engine uninstall`, and collects the report.
package uninstall

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Step is one line of a Report: an object, and what was done to it or why it was left.
type Step struct {
	Object decision.Subject `json:"object"`
	What   string           `json:"what"`
}

// Report lists what was undone, what was left in place, and what failed.
type Report struct {
	Taken  []Step `json:"taken"`
	Left   []Step `json:"left"`
	Failed []Step `json:"failed"`
}

// Job is one uninstall. Its methods may be called concurrently.
type Job struct {
	// Walk lists the objects, and Host writes to them.
	*dryrun.Walk
	Host   *kube.Host
	DryRun bool
	// Other names an object of an installation in another namespace, or is empty if there is none.
	Other string
	// Only is set if one instance is removed, and others stay in its namespace.
	Only string

	mu     sync.Mutex
	Report Report
}

// Alone reports whether there is no other installation, so that a finalizer or annotation which names no installation is ours.
func (j *Job) Alone() bool { return j.Other == "" }

// Removes reports whether an instance of the engine's namespace is being removed.
func (j *Job) Removes(instance string) bool { return j.Only == "" || j.Only == instance }

// Take calls do, unless this is a dry run, and adds the result to the report. A failure does not stop the uninstall.
func (j *Job) Take(object decision.Subject, what string, do func() error) {
	var err error
	if !j.DryRun {
		err = do()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if kube.IgnoreNotFound(err) != nil {
		j.Report.Failed = append(j.Report.Failed, Step{object, what + ": " + err.Error()})
	} else {
		j.Report.Taken = append(j.Report.Taken, Step{object, what})
	}
}

// TakeIfAlone is Take for a change that another installation may have made.
func (j *Job) TakeIfAlone(object decision.Subject, what string, do func() error) {
	if j.Alone() {
		j.Take(object, what, do)
	} else {
		j.Leave(object, "an installation in another namespace may need it ("+j.Other+"), so did not "+what)
	}
}

// Leave reports an object that is left for the user to handle.
func (j *Job) Leave(object decision.Subject, why string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Report.Left = append(j.Report.Left, Step{object, why})
}

// DeleteIf deletes the objects whose names isOurs accepts, through Take.
func DeleteIf[T kube.Object](ctx context.Context, j *Job, kind string, resource kube.Resource[T], isOurs func(name string) bool) error {
	client, err := j.Host.Metadata(1)
	if err != nil {
		return err
	}
	return dryrun.Ask(ctx, j.Walk, kube.AsObjects(resource), func(ctx context.Context, obj metav1.Object) error {
		if !isOurs(obj.GetName()) {
			return nil
		}
		j.Take(decision.About("", kind, obj, ""), "delete it", func() error {
			objects := client.Resource(resource.GroupVersionResource).Namespace(obj.GetNamespace())
			return objects.Delete(ctx, obj.GetName(), *metav1.NewPreconditionDeleteOptions(string(obj.GetUID())))
		})
		return nil
	})
}
