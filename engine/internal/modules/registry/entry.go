package registry

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// entry is what the cache keeps of a ConfigMap. Unlabelled ones are cached too,
// without their data, to tell a module that lost its label from a deleted one.
type entry struct {
	metav1.ObjectMeta
	status Status
	// parts are the digests of the parts that the ConfigMap needs.
	parts []string

	// module is empty unless the ConfigMap has the point label.
	module, point string
	files         artifact.Files
	// fingerprint changes whenever loading the ConfigMap might give a different result.
	fingerprint string

	history *history
}

func newEntry(cm *corev1.ConfigMap) *entry {
	e := &entry{status: statusOf(cm), ObjectMeta: metav1.ObjectMeta{
		Name: cm.Name, Namespace: cm.Namespace, UID: cm.UID, ResourceVersion: cm.ResourceVersion,
		CreationTimestamp: cm.CreationTimestamp, Labels: cm.Labels,
	}}
	switch cm.Labels[storeLabel] {
	case storePart:
		return e
	case storeHistory:
		e.history = historyIn(cm)
		if e.history != nil {
			for _, saved := range e.history.Revisions {
				e.parts = append(e.parts, saved.Parts...)
			}
		}
		return e
	}
	files := artifact.Files{}
	for name, text := range cm.Data {
		files[name] = []byte(text)
	}
	for name, content := range cm.BinaryData {
		files[name] = content
	}
	for name, content := range files {
		var m manifest
		if strings.HasSuffix(name, manifestSuffix) && json.Unmarshal(content, &m) == nil {
			e.parts = append(e.parts, m.Parts...)
		}
	}
	if point, labelled := cm.Labels[pointLabel]; labelled {
		e.module = cmp.Or(cm.Labels[moduleLabel], cm.Name)
		e.point = point
		e.files = files
		e.fingerprint = point + "/" + files.Digest()
	}
	return e
}

// newestFirst sorts the ConfigMaps of one module. Creation times are in whole
// seconds, so the status breaks a tie. A ConfigMap with no status is the newest, because
// the status writer marks the older ones as Superseded before it writes to the newest.
func newestFirst(entries []*entry) []*entry {
	rank := func(e *entry) int {
		switch e.status.State {
		case "":
			return 2
		case Superseded:
			return 0
		}
		return 1
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		written, _ := resourceversion.CompareResourceVersion(b.ResourceVersion, a.ResourceVersion)
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), rank(b)-rank(a), written, strings.Compare(a.Name, b.Name))
	})
	return entries
}

func (e *entry) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: e.Namespace, Name: e.Name, UID: e.UID}
}
