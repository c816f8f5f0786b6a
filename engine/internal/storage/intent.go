package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	intentVersion = 1
	intentKey     = "intent.json"
	workLabel     = "trimtab.dev/work"
	workIntent    = "intent"
)

// intent is a decided claim. It is stored before the first call to a backend,
// and holds all that is needed to finish or undo the volume without the claim,
// the class or the modules.
type intent struct {
	Version int    `json:"version"`
	Backend string `json:"backend"`
	// ClassBackend is the backend that the class names. With Backend and Node it
	// tells which engine the intent belongs to.
	ClassBackend string `json:"classBackend"`
	Node         string `json:"node,omitempty"`
	SelectedNode string `json:"selectedNode,omitempty"`
	// Request has no secrets; they are read from Secret for each call.
	Request request                 `json:"request"`
	Secret  *corev1.SecretReference `json:"secret,omitempty"`
	Origin  *origin                 `json:"origin,omitempty"`
	// Volume lacks what the backend's answer gives.
	Volume *corev1.PersistentVolume `json:"volume"`

	// uid is the stored ConfigMap's.
	uid types.UID
	// untouched is true while this process knows that no call can have made a
	// volume. Only the volume's worker uses it.
	untouched bool
}

type request struct{ *csi.CreateVolumeRequest }

func (r request) MarshalJSON() ([]byte, error) { return protojson.Marshal(r.CreateVolumeRequest) }

func (r *request) UnmarshalJSON(data []byte) error {
	r.CreateVolumeRequest = &csi.CreateVolumeRequest{}
	return protojson.Unmarshal(data, r.CreateVolumeRequest)
}

func (in *intent) claim() *corev1.ObjectReference { return in.Volume.Spec.ClaimRef }

func intentName(claim types.UID) string { return "trimtab-intent-" + string(claim) }

func decodeIntent(cm *corev1.ConfigMap) (*intent, error) {
	in := &intent{uid: cm.UID}
	err := json.Unmarshal([]byte(cm.Data[intentKey]), in)
	switch {
	case in.Version > intentVersion:
		err = fmt.Errorf("its format is version %d, and this engine reads %d; upgrade the engine", in.Version, intentVersion)
	case err == nil && (in.Request.CreateVolumeRequest == nil || in.Volume == nil || in.claim() == nil || cm.Name != intentName(in.claim().UID)):
		err = errors.New("it is incomplete")
	}
	if err != nil {
		return nil, fmt.Errorf("intent %s/%s cannot be read: %w", cm.Namespace, cm.Name, err)
	}
	return in, nil
}

// intents are the stored intents that this engine is working on, by volume name.
// They are not watched: only the leader writes them, and it lists them first.
type intents struct {
	client typedcorev1.ConfigMapInterface

	mu   sync.Mutex
	open map[string]*intent
}

func (s *intents) get(volume string) *intent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[volume]
}

func (s *intents) all() []*intent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.open))
}

func (s *intents) copying(from origin) bool {
	return slices.ContainsFunc(s.all(), func(in *intent) bool { return in.Origin != nil && *in.Origin == from })
}

// track reports whether the intent was new to this process.
func (s *intents) track(in *intent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.open[in.Volume.Name]; known != nil {
		return false
	}
	s.open[in.Volume.Name] = in
	return true
}

func (s *intents) forget(in *intent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, in.Volume.Name)
}

// create fails with AlreadyExists if the claim has been decided before.
func (s *intents) create(ctx context.Context, in *intent) error {
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	stored, err := s.client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: intentName(in.claim().UID), Labels: map[string]string{workLabel: workIntent}},
		Immutable:  new(true),
		Data:       map[string]string{intentKey: string(data)},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("store the intent: %w", err)
	}
	in.uid, in.untouched = stored.UID, true
	s.track(in)
	return nil
}

// read returns nil if the claim has no intent.
func (s *intents) read(ctx context.Context, claim types.UID) (*intent, error) {
	cm, err := s.client.Get(ctx, intentName(claim), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeIntent(cm)
}

func (s *intents) remove(ctx context.Context, in *intent) error {
	err := s.client.Delete(ctx, intentName(in.claim().UID), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(in.uid))})
	// A conflict means that this one is gone and another is in its place.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("remove the intent: %w", err)
	}
	s.forget(in)
	return nil
}

// recall takes up the stored intents that are this engine's.
func (c *Controller) recall(ctx context.Context) error {
	stored, err := c.intents.client.List(ctx, metav1.ListOptions{LabelSelector: workLabel + "=" + workIntent})
	if err != nil {
		return fmt.Errorf("list the intents: %w", err)
	}
	for i := range stored.Items {
		switch in, err := decodeIntent(&stored.Items[i]); {
		case err != nil:
			c.host.Log.Error("a volume may be left unfinished", "error", err)
		case c.owns(in) && c.intents.track(in):
			c.queue.Add(in.Volume.Name)
		}
	}
	return nil
}

func (c *Controller) owns(in *intent) bool {
	b := c.backends.byName[in.Backend]
	return b != nil && b.node() == in.Node && c.backends.byName[in.ClassBackend] != nil
}
