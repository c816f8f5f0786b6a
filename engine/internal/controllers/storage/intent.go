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
	// Unused means that the claim has, or will get, another volume. Volume then has another name than Request.
	Unused bool `json:"unused,omitempty"`
	// Volume lacks what the backend's answer gives.
	Volume *corev1.PersistentVolume `json:"volume"`

	intentConfigMap *intentConfigMap
	// untouched is true while this process knows that no call can have made a
	// volume. Only the volume's worker uses it.
	untouched bool
	// original is true once the intent is known to be as an engine stored it, and no copy.
	original bool
	// clashes counts the latest answers that were all AlreadyExists.
	clashes int
}

type request struct{ *csi.CreateVolumeRequest }

func (r request) MarshalJSON() ([]byte, error) { return protojson.Marshal(r.CreateVolumeRequest) }

func (r *request) UnmarshalJSON(data []byte) error {
	r.CreateVolumeRequest = &csi.CreateVolumeRequest{}
	return protojson.Unmarshal(data, r.CreateVolumeRequest)
}

func (in *intent) claim() *corev1.ObjectReference { return in.Volume.Spec.ClaimRef }

func (in *intent) key() string { return intentKey(in.claim().UID) }

// whereKept tells somebody who has mended a module why that changes nothing.
func (in *intent) whereKept() string {
	return "the same request is repeated until the backend answers, or the key " + in.key() + " is removed from the engine's ConfigMap " + in.intentConfigMap.name
}

func intentKey(claim types.UID) string { return string(claim) + ".json" }

func decodeIntent(key, text string) (*intent, error) {
	in := &intent{}
	switch err := json.Unmarshal([]byte(text), in); {
	case in.Version > intentVersion:
		return nil, fmt.Errorf("its format is version %d, and this engine reads %d; upgrade the engine", in.Version, intentVersion)
	case err != nil:
		return nil, fmt.Errorf("it cannot be read: %w", err)
	case in.Request.CreateVolumeRequest == nil || in.Volume == nil || in.claim() == nil || key != in.key():
		return nil, errors.New("it is incomplete")
	}
	return in, nil
}
