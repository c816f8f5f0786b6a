package storage

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const intentVersion = 1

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
	// Unused means that the claim has, or will get, another volume. If it is set, Volume and Request have different names.
	Unused bool `json:"unused,omitempty"`
	// Volume is the planned PersistentVolume, without the fields that come from the backend's answer.
	Volume *corev1.PersistentVolume `json:"volume"`

	intentConfigMap *intentConfigMap
	// noVolumeCreated is true while this process knows that no call can have made a
	// volume. Only the volume's worker uses it.
	noVolumeCreated bool
	// original is true once the intent is known to have been stored by an engine, and not restored from a backup.
	original bool
	// alreadyExistsCount counts the AlreadyExists answers since the last other answer.
	alreadyExistsCount int
}

type request struct{ *csi.CreateVolumeRequest }

func (r request) MarshalJSON() ([]byte, error) { return protojson.Marshal(r.CreateVolumeRequest) }

func (r *request) UnmarshalJSON(data []byte) error {
	r.CreateVolumeRequest = &csi.CreateVolumeRequest{}
	return protojson.Unmarshal(data, r.CreateVolumeRequest)
}

func (in *intent) claim() *corev1.ObjectReference { return in.Volume.Spec.ClaimRef }

func (in *intent) key() string { return intentKey(in.claim().UID) }

// whereKept says where the intent is stored. It explains to a user who has fixed a module why the request does not change.
func (in *intent) whereKept() string {
	return "the same request is repeated until the backend answers, or the key " + in.key() +
		" is removed from the engine's ConfigMap " + in.intentConfigMap.name
}

func intentKey(claim types.UID) string { return string(claim) + ".json" }

func decodeIntent(key, text string) (*intent, error) {
	in := &intent{}
	err := json.Unmarshal([]byte(text), in)
	incomplete := in.Request.CreateVolumeRequest == nil || in.Volume == nil || in.claim() == nil
	switch {
	case in.Version > intentVersion:
		return nil, fmt.Errorf("its format is version %d, and this engine reads %d; upgrade the engine", in.Version, intentVersion)
	case err != nil:
		return nil, fmt.Errorf("it cannot be read: %w", err)
	case incomplete || key != in.key():
		return nil, errors.New("it is incomplete")
	}
	return in, nil
}
