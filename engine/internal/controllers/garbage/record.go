package garbage

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/hold"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// ownerlessAnnotation records when an object lost its owners, and the holds on its deletion.
//
//trimtab:hidden
const ownerlessAnnotation = "trimtab.dev/ownerless"

// recordVersion is the current format. Version 1 had no Holds: only the module knew the delay.
const recordVersion = 2

// record says that an object's deletion has been delayed. It is the value of the ownerlessAnnotation.
type record struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	// Of has the object's UID and then its owners'. The record does not apply to a copy of the object, or after it gets new owners.
	Of    []types.UID `json:"of"`
	Holds []hold.Hold `json:"holds,omitempty"`
	// Asked means that a module has asked for a delay. Otherwise the object has only waited for an answer.
	Asked bool `json:"asked,omitempty"`
}

// recordOf returns a new record, and false, if text is not about the object and its present owners.
func recordOf(text string, it *item, now time.Time) (_ record, found bool) {
	fresh := record{Version: recordVersion, Since: now.UTC(), Of: []types.UID{it.uid}}
	for _, ref := range it.owners {
		fresh.Of = append(fresh.Of, ref.UID)
	}
	var stored record
	if json.Unmarshal([]byte(text), &stored) != nil {
		return fresh, false
	}
	// The record may list more owners than the object has now, because references may have been removed.
	if slices.Index(stored.Of, it.uid) != 0 || !sets.New(stored.Of...).HasAll(fresh.Of...) {
		return fresh, false
	}
	if stored.Version == 1 {
		stored.Version = recordVersion
		stored.Holds = []hold.Hold{{}}
		stored.Asked = true
	}
	return stored, true
}

func (r record) text() string {
	text, _ := json.Marshal(r) // times from JSON or the clock always marshal
	return string(text)
}

// workHold labels the ConfigMaps of detached records.
const workHold = "hold"

// detachedRecord is the record of an object that refuses the annotation, as a
// RoleBinding does if it grants a right that the engine lacks.
type detachedRecord struct {
	Resource schema.GroupVersionResource `json:"resource"`
	Object   decision.Subject            `json:"object"`
	Record   string                      `json:"record"`
}

const detachedKey = "hold.json"

// detachedRecords are ConfigMaps in the engine's namespace, one for each object.
// They are not watched: the leader lists them first, and knows what it writes.
type detachedRecords struct {
	client typedcorev1.ConfigMapInterface

	mu    sync.Mutex
	byUID map[types.UID]detachedRecord
}

func newDetachedRecords(host *kube.Host) *detachedRecords {
	return &detachedRecords{client: host.Client.CoreV1().ConfigMaps(host.Namespace), byUID: map[types.UID]detachedRecord{}}
}

// detachedName returns the name of an object's ConfigMap. It hashes the UID, because an aggregated server's UIDs may be any text.
func detachedName(uid types.UID) string {
	return fmt.Sprintf("trimtab-hold-%.16x", sha256.Sum256([]byte(uid)))
}

// load returns the UIDs of the objects that have a record.
func (d *detachedRecords) load(ctx context.Context) ([]types.UID, error) {
	found, err := d.client.List(ctx, metav1.ListOptions{LabelSelector: kube.WorkLabel + "=" + workHold})
	if err != nil {
		return nil, fmt.Errorf("list the stored holds: %w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, cm := range found.Items {
		var stored detachedRecord
		if json.Unmarshal([]byte(cm.Data[detachedKey]), &stored) == nil {
			d.byUID[types.UID(stored.Object.UID)] = stored
		}
	}
	return slices.Collect(maps.Keys(d.byUID)), nil
}

func (d *detachedRecords) get(uid types.UID) (stored detachedRecord, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stored, found = d.byUID[uid]
	return stored, found
}

func (d *detachedRecords) put(ctx context.Context, it *item, r record) error {
	stored := detachedRecord{Resource: it.kind.GroupVersionResource, Object: it.subject(), Record: r.text()}
	text, _ := json.Marshal(stored) // strings always marshal
	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: detachedName(it.uid), Labels: map[string]string{kube.WorkLabel: workHold}},
		Data:       map[string]string{detachedKey: string(text)},
	}
	_, err := d.client.Create(ctx, cm, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = d.client.Update(ctx, cm, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("store the hold in ConfigMap %s: %w", cm.Name, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUID[it.uid] = stored
	return nil
}

func (d *detachedRecords) remove(ctx context.Context, uid types.UID) error {
	if err := d.client.Delete(ctx, detachedName(uid), metav1.DeleteOptions{}); kube.IgnoreNotFound(err) != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.byUID, uid)
	return nil
}
