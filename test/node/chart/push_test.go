//go:build node

package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// push loads a module in Rego, and returns once every replica runs it.
func (w world) push(r release, name, rego string) {
	w.t.Helper()
	_, err := w.engine(r, "push", w.writeModule(name, rego), "--timeout", patience.String())
	w.must(err)
}

// writeModule returns a new folder with the module.
func (w world) writeModule(name, rego string) string {
	w.t.Helper()
	dir := filepath.Join(w.t.TempDir(), name)
	w.must(os.Mkdir(dir, 0o755))
	w.must(os.WriteFile(filepath.Join(dir, "policy.rego"), []byte(rego), 0o644))
	return dir
}

type moduleStatus struct {
	State, Message string
	// Active is the revision in use.
	Active string
}

// moduleStatuses returns each module's status by its name. It is an error if there is no module, or one has no status yet.
func (w world) moduleStatuses(r release) (map[string]moduleStatus, error) {
	modules, err := w.cluster.Client.CoreV1().ConfigMaps(r.name).List(w.ctx, metav1.ListOptions{LabelSelector: "trimtab.dev/point"})
	if err != nil {
		return nil, err
	}
	if len(modules.Items) == 0 {
		return nil, errors.New("there is no module")
	}
	statuses := map[string]moduleStatus{}
	for _, module := range modules.Items {
		var status moduleStatus
		if err := json.Unmarshal([]byte(module.Annotations["trimtab.dev/status"]), &status); err != nil {
			return nil, fmt.Errorf("the status of %s: %w", module.Name, err)
		}
		statuses[module.Name] = status
	}
	return statuses, nil
}

// awaitActive returns each module's revision, once all are Active.
func (w world) awaitActive(r release) map[string]string {
	w.t.Helper()
	revisions := map[string]string{}
	w.await("every module is Active", func() error {
		clear(revisions)
		statuses, err := w.moduleStatuses(r)
		for name, status := range statuses {
			if status.State != "Active" {
				return fmt.Errorf("%s is %s: %s", name, status.State, status.Message)
			}
			revisions[name] = status.Active
		}
		return err
	})
	return revisions
}
