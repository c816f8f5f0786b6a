package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

func TestTopologiesAreNotMultipliedOutWithoutEnd(t *testing.T) {
	// Each key has ten values.
	keys := func(n int) []corev1.TopologySelectorTerm {
		var term corev1.TopologySelectorTerm
		for i := range n {
			term.MatchLabelExpressions = append(term.MatchLabelExpressions, corev1.TopologySelectorLabelRequirement{
				Key:    fmt.Sprint(i),
				Values: strings.Split("0123456789", ""),
			})
		}
		return []corev1.TopologySelectorTerm{term}
	}
	if all, err := expandTerms(keys(4)); err != nil || len(all) != maxSegments {
		t.Errorf("got %d, %v", len(all), err)
	}
	if _, err := expandTerms(keys(30)); err == nil || !strings.Contains(err.Error(), "more than 10000 combinations") {
		t.Errorf("got %v", err)
	}
}

// configMapCounter notes how many keys each new ConfigMap has.
type configMapCounter struct {
	typedcorev1.ConfigMapInterface
	keys []int
}

func (c *configMapCounter) Create(_ context.Context, cm *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	c.keys = append(c.keys, len(cm.Data))
	return cm, nil
}

func (*configMapCounter) Patch(
	context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string,
) (*corev1.ConfigMap, error) {
	return &corev1.ConfigMap{}, nil
}

func TestALargeBatchOfIntentsIsSplit(t *testing.T) {
	var batch []*intent
	for i := range 5 {
		batch = append(batch, &intent{
			Request: request{&csi.CreateVolumeRequest{Name: strings.Repeat("x", maxConfigMapSize/3)}},
			Volume:  &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{UID: types.UID(fmt.Sprint(i))}}},
		})
	}
	client := &configMapCounter{}
	s := &intents{client: client, open: map[string][]*intent{}}
	if err := errors.Join(s.storeAll(t.Context(), batch)...); err != nil || !slices.Equal(client.keys, []int{2, 2, 1}) {
		t.Errorf("the ConfigMaps have %v intents, %v", client.keys, err)
	}
}

func TestOnlyAHundredOrphansAreNamed(t *testing.T) {
	var line strings.Builder
	logOrphans(slog.New(slog.NewTextHandler(&line, nil)), "backend", slices.Repeat([]string{"vol-1"}, 250))
	if got := line.String(); strings.Count(got, "vol-1") != 100 || !strings.Contains(got, "count=250") {
		t.Errorf("got %s", got)
	}
}
