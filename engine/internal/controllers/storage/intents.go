package storage

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	workIntent = "intent"
	// maxConfigMapSize is well inside a ConfigMap's 1 MiB.
	maxConfigMapSize = 256 << 10
	// linger is how long a write waits for others to join it. It limits a burst of claims to ten writes a second.
	linger = 100 * time.Millisecond
	// sealAnnotation is set to the ConfigMap's own UID after it is created. We call that sealing the ConfigMap.
	// A copy that is restored from a backup has a new UID, which no longer matches.
	sealAnnotation = "trimtab.dev/written-as"
	noBackupLabel  = "velero.io/exclude-from-backup"
)

// seal says who wrote a ConfigMap of intents.
type seal int

const (
	// unsealed means that the write was never finished, so no backend has been called for its intents.
	unsealed seal = iota
	// sealedHere means that an engine created this very object.
	sealedHere
	// sealedElsewhere means that the ConfigMap is a copy, for example from a backup.
	sealedElsewhere
	// neverSealed means that an engine that did not seal wrote the ConfigMap. It may be an original or a copy.
	neverSealed
)

func sealOf(cm *corev1.ConfigMap) seal {
	switch uid, present := cm.Annotations[sealAnnotation]; {
	case !present:
		return neverSealed
	case uid == "":
		return unsealed
	case uid == string(cm.UID):
		return sealedHere
	}
	return sealedElsewhere
}

// intentConfigMap is a ConfigMap of intents that were decided together, so that a burst of
// claims does not double the writes. No key is ever added to it.
type intentConfigMap struct {
	name string
	// keys is used only by the batcher of removals.
	keys sets.Set[string]
}

// intents are the stored intents. They are not watched: the leader lists them
// first, and knows what it writes.
type intents struct {
	client            typedcorev1.ConfigMapInterface
	storing, removing kube.Batcher[*intent]

	mu sync.Mutex
	// open has this engine's intents by volume name. A volume has several only if
	// two leaders decided its claim; all but one then end without a volume.
	open map[string][]*intent
	// stuck has the intents that this engine cannot execute, by ConfigMap key.
	stuck map[string]stuckIntent
}

type stuckIntent struct {
	intentConfigMap string
	why             error
}

func newIntents(host *kube.Host) *intents {
	s := &intents{client: host.Client.CoreV1().ConfigMaps(host.Namespace), open: map[string][]*intent{}}
	s.storing = kube.Batcher[*intent]{Clock: host.Clock, Linger: linger, Write: s.storeAll}
	s.removing = kube.Batcher[*intent]{Clock: host.Clock, Linger: linger, Write: s.removeAll}
	return s
}

func (s *intents) get(volume string) *intent {
	s.mu.Lock()
	defer s.mu.Unlock()
	if open := s.open[volume]; len(open) > 0 {
		return open[0]
	}
	return nil
}

func (s *intents) all() []*intent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(s.open))...)
}

func (s *intents) copying(from origin) bool {
	return slices.ContainsFunc(s.all(), func(in *intent) bool { return in.Origin != nil && *in.Origin == from })
}

// track reports whether the intent was new to this process.
func (s *intents) track(in *intent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open[in.Volume.Name]
	if slices.ContainsFunc(open, func(known *intent) bool { return known.intentConfigMap.name == in.intentConfigMap.name }) {
		return false
	}
	s.open[in.Volume.Name] = append(open, in)
	return true
}

func (s *intents) forget(in *intent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := in.Volume.Name
	s.open[name] = slices.DeleteFunc(s.open[name], func(known *intent) bool { return known == in })
	if len(s.open[name]) == 0 {
		delete(s.open, name)
	}
}

// create stores a new intent. It tracks the intent even on an error, because the write
// may have reached the API server. The next reconcile checks whether it did.
func (s *intents) create(ctx context.Context, in *intent) error {
	in.noVolumeCreated = true
	in.original = true
	if err := s.storing.Do(ctx, in); err != nil {
		return fmt.Errorf("store the intent: %w", err)
	}
	return nil
}

// storeAll writes a batch of intents to as few new ConfigMaps as it can. It returns one error for each intent.
func (s *intents) storeAll(ctx context.Context, batch []*intent) []error {
	errs := make([]error, len(batch))
	for next := 0; next < len(batch); {
		first := next
		configMap := &intentConfigMap{name: "trimtab-intent-" + rand.String(12), keys: sets.New[string]()}
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name:        configMap.name,
			Labels:      map[string]string{kube.WorkLabel: workIntent, noBackupLabel: "true"},
			Annotations: map[string]string{sealAnnotation: ""},
		}, Data: map[string]string{}}
		for size := 0; next < len(batch); next++ {
			in := batch[next]
			text, _ := json.Marshal(in) // only invalid UTF-8 fails, which neither the API server nor a module's answer can hold
			size += len(text)
			if size > maxConfigMapSize && next > first {
				break
			}
			in.intentConfigMap = configMap
			cm.Data[in.key()] = string(text)
			configMap.keys.Insert(in.key())
			s.track(in)
		}
		err := s.createAndSeal(ctx, cm)
		for i := first; i < next; i++ {
			errs[i] = err
		}
	}
	return errs
}

func (s *intents) createAndSeal(ctx context.Context, cm *corev1.ConfigMap) error {
	stored, err := s.client.Create(ctx, cm, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return kube.Patch(ctx, s.client, cm.Name, kube.MetaPatch{
		UID:         stored.UID,
		Annotations: map[string]*string{sealAnnotation: new(string(stored.UID))},
	})
}

// replace stores next under old's key. It fails if that key has been removed.
func (s *intents) replace(ctx context.Context, old, next *intent) error {
	text, _ := json.Marshal(next) // it has been stored before
	patch, _ := json.Marshal([]map[string]string{{"op": "replace", "path": "/data/" + old.key(), "value": string(text)}})
	if _, err := s.client.Patch(ctx, old.intentConfigMap.name, types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("update the intent: %w", err)
	}
	s.track(next)
	s.forget(old)
	return nil
}

// reread returns the intent as it is stored, or nil.
func (s *intents) reread(ctx context.Context, in *intent) (*intent, seal, error) {
	cm, err := kube.OrNil(s.client.Get(ctx, in.intentConfigMap.name, metav1.GetOptions{}))
	if cm == nil || cm.Data[in.key()] == "" {
		return nil, unsealed, err
	}
	stored, err := decodeIntent(in.key(), cm.Data[in.key()])
	if err != nil {
		return nil, unsealed, fmt.Errorf("the intent in ConfigMap %s: %w", cm.Name, err)
	}
	stored.intentConfigMap = in.intentConfigMap
	return stored, sealOf(cm), nil
}

func (s *intents) remove(ctx context.Context, in *intent) error {
	if err := s.removing.Do(ctx, in); err != nil {
		return fmt.Errorf("remove the intent: %w", err)
	}
	s.forget(in)
	return nil
}

func (s *intents) removeAll(ctx context.Context, batch []*intent) []error {
	keysByConfigMap := map[*intentConfigMap][]string{}
	errByConfigMap := map[*intentConfigMap]error{}
	for _, in := range batch {
		keysByConfigMap[in.intentConfigMap] = append(keysByConfigMap[in.intentConfigMap], in.key())
	}
	for configMap, keys := range keysByConfigMap {
		errByConfigMap[configMap] = s.removeKeys(ctx, configMap, keys)
	}
	errs := make([]error, len(batch))
	for i, in := range batch {
		errs[i] = errByConfigMap[in.intentConfigMap]
	}
	return errs
}

func (s *intents) removeKeys(ctx context.Context, configMap *intentConfigMap, keys []string) (err error) {
	if sets.New(keys...).IsSuperset(configMap.keys) {
		err = s.client.Delete(ctx, configMap.name, metav1.DeleteOptions{})
	} else {
		gone := map[string]*string{}
		for _, key := range keys {
			gone[key] = nil
		}
		patch, _ := json.Marshal(map[string]map[string]*string{"data": gone})
		_, err = s.client.Patch(ctx, configMap.name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	configMap.keys.Delete(keys...)
	return nil
}

func (s *intents) isStored(ctx context.Context, intentConfigMap, key string) (bool, error) {
	cm, err := kube.OrNil(s.client.Get(ctx, intentConfigMap, metav1.GetOptions{}))
	return cm != nil && cm.Data[key] != "", err
}

// checkUndecided returns an error if the claim has an intent that this engine cannot execute.
// Deciding the claim again might give it a second volume.
func (s *intents) checkUndecided(ctx context.Context, claim types.UID) error {
	s.mu.Lock()
	stuck, found := s.stuck[intentKey(claim)]
	s.mu.Unlock()
	if !found {
		return nil
	}
	if stored, err := s.isStored(ctx, stuck.intentConfigMap, intentKey(claim)); err != nil || !stored {
		return err
	}
	return fmt.Errorf("the claim has an intent in ConfigMap %s, and %w", stuck.intentConfigMap, stuck.why)
}

// loadIntents lists the stored intents, and tracks and queues those that belong to this engine.
func (c *Controller) loadIntents(ctx context.Context) error {
	s := c.intents
	stored, err := s.client.List(ctx, metav1.ListOptions{LabelSelector: kube.WorkLabel + "=" + workIntent})
	if err != nil {
		return fmt.Errorf("list the intents: %w", err)
	}
	stuck := map[string]stuckIntent{}
	for _, cm := range stored.Items {
		configMap := &intentConfigMap{name: cm.Name, keys: sets.KeySet(cm.Data)}
		if len(cm.Data) == 0 {
			// Two engines each removed their own keys, so delete the empty ConfigMap. If that fails, the next load tries again.
			_ = s.removeKeys(ctx, configMap, nil)
		}
		for key, text := range cm.Data {
			in, err := decodeIntent(key, text)
			if err == nil {
				onOtherNode := in.Node != "" && in.Node != c.options.NodeName
				if c.backends.byName[in.ClassBackend] == nil || onOtherNode {
					continue // The intent belongs to another engine.
				}
				if b := c.backends.byName[in.Backend]; b == nil || b.node() != in.Node {
					err = fmt.Errorf("it is for backend %s, which this engine lacks; add that, or if it has no volume %s, remove the key %s",
						in.Backend, in.Volume.Name, key)
				}
			}
			if err != nil {
				c.host.Log.Error("a volume may be left unfinished", "configMap", cm.Name, "key", key, "error", err)
				stuck[key] = stuckIntent{intentConfigMap: cm.Name, why: err}
				continue
			}

			in.intentConfigMap = configMap
			// A restored copy has no volume to clean up. Any volume of the original intent was handled long ago.
			in.noVolumeCreated = sealOf(&cm) == sealedElsewhere
			if s.track(in) {
				c.queue.Add(in.Volume.Name)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stuck = stuck
	return nil
}
