package quota

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	apiGroup, apiVersion = "trimtab.dev", "v1"
	policyQuotaKind      = "PolicyQuota"
	policyQuotaPlural    = "policyquotas"
	// crdPoll is how soon a definition that is installed later is noticed.
	crdPoll = 2 * time.Second
)

// policyQuota is the kind in deploy/chart/crds/policyquotas.yaml.
type policyQuota struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              corev1.ResourceQuotaSpec `json:"spec,omitzero"`
	Status            status                   `json:"status"`

	malformed malformedFields
}

type status struct {
	ObservedGeneration int64               `json:"observedGeneration,omitempty"`
	Hard               corev1.ResourceList `json:"hard,omitempty"`
	// Used includes the reservations.
	Used         corev1.ResourceList `json:"used,omitempty"`
	Warnings     []string            `json:"warnings,omitempty"`
	Reservations []reservation       `json:"reservations,omitempty"`
}

// reservation is a request that was admitted, and that the recount has not seen.
type reservation struct {
	UID      types.UID `json:"uid"`
	Resource kindName  `json:"resource"`
	Name     string    `json:"name,omitempty"`
	// Replaces is the resourceVersion of the object before an update.
	Replaces string `json:"replaces,omitempty"`
	// Usage is the object's whole cost after the request, so that a repeat of the request is not charged again.
	Usage corev1.ResourceList `json:"usage"`
	// Expires is on the clock of the replica that admitted the request, so the leader
	// never compares it with its own clock. The leader uses it only to notice that a reservation was renewed.
	Expires metav1.Time `json:"expires"`
}

// reservationID changes when a reservation is renewed.
type reservationID struct {
	uid types.UID
	// expires is in seconds, as it is stored.
	expires int64
}

func (r reservation) id() reservationID { return reservationID{r.UID, r.Expires.Unix()} }

func (s status) clone() status {
	s.Used = maps.Clone(s.Used)
	s.Reservations = slices.Clone(s.Reservations)
	return s
}

// formatted returns a copy in which every amount has a format that can be written without loss.
func (s status) formatted() status {
	s = s.clone()
	s.Used = inFormatOf(s.Hard, s.Used)
	s.Hard = inFormatOf(s.Hard, s.Hard)
	for i, r := range s.Reservations {
		s.Reservations[i].Usage = inFormatOf(s.Hard, r.Usage)
	}
	return s
}

func (q *policyQuota) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: apiGroup + "/" + apiVersion,
		Kind:       policyQuotaKind,
		Namespace:  q.Namespace,
		Name:       q.Name,
		UID:        q.UID,
	}
}

// policyQuotas reads and writes PolicyQuotas. The objects that it returns are shared, so callers must not change them.
type policyQuotas struct {
	// client has no rate limit, because a user is waiting for each of its requests.
	client   rest.Interface
	informer cache.SharedIndexInformer
	// latest is the cache with this process's own writes over it.
	latest cache.MutationCache
	// undefined is set while the cluster lacks the definition.
	undefined atomic.Bool
}

func newPolicyQuotas(host *kube.Host) (*policyQuotas, error) {
	config := dynamic.ConfigFor(host.REST)
	config.QPS = -1
	config.GroupVersion = &schema.GroupVersion{Group: apiGroup, Version: apiVersion}
	config.APIPath = "/apis"
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(host.REST)
	if err != nil {
		return nil, err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(untyped, config.GroupVersion.WithResource(policyQuotaPlural), "", 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer()
	s := &policyQuotas{client: client, informer: informer}
	const includeAdds = false
	s.latest = cache.NewIntegerResourceVersionMutationCache(
		logr.Discard(), informer.GetStore(), informer.GetIndexer(), time.Minute, includeAdds)
	return s, informer.SetTransform(func(obj any) (any, error) {
		raw, ok := obj.(*unstructured.Unstructured)
		if !ok {
			return obj, nil
		}
		text, err := raw.MarshalJSON()
		if err != nil {
			return nil, err
		}
		q := &policyQuota{}
		if err := json.Unmarshal(text, q); err != nil {
			return nil, err
		}
		return kube.Trim(q)
	})
}

// watch waits until the kind is defined, then runs the informer until ctx ends.
// It calls known whenever s.all starts to return a complete list.
func (s *policyQuotas) watch(ctx context.Context, host *kube.Host, known func()) {
	isDefined := func(ctx context.Context) (bool, error) {
		err := s.client.Get().Resource(policyQuotaPlural).Param("limit", "1").Do(ctx).Error()
		missing := apierrors.IsNotFound(err)
		wasMissing := s.undefined.Swap(missing)
		if missing && !wasMissing {
			host.Log.Warn("the kind PolicyQuota is not defined yet; apply deploy/chart/crds")
			known()
		}
		return !missing, nil
	}
	const immediately = true
	if err := wait.PollUntilContextCancel(ctx, crdPoll, immediately, isDefined); err != nil {
		return
	}

	done := make(chan struct{})
	go func() {
		s.informer.RunWithContext(ctx)
		close(done)
	}()
	if cache.WaitFor(ctx, "", s.informer.HasSyncedChecker()) {
		known()
	}
	<-done
}

// all returns the cached quotas. The list is complete only if known is true.
func (s *policyQuotas) all() (quotas []*policyQuota, known bool) {
	known = s.informer.HasSynced() || s.undefined.Load()
	for _, obj := range s.informer.GetStore().List() {
		quotas = append(quotas, obj.(*policyQuota))
	}
	return quotas, known
}

func byName(a, b *policyQuota) int { return strings.Compare(a.Name, b.Name) }

func (s *policyQuotas) cached(namespace string) (quotas []*policyQuota) {
	found, _ := s.latest.ByIndex(cache.NamespaceIndex, namespace) // the index exists
	for _, obj := range found {
		quotas = append(quotas, obj.(*policyQuota))
	}
	slices.SortFunc(quotas, byName)
	return quotas
}

func (s *policyQuotas) live(ctx context.Context, namespace string) ([]*policyQuota, error) {
	var list struct{ Items []*policyQuota }
	result := s.client.Get().Namespace(namespace).Resource(policyQuotaPlural).Do(ctx)
	err := result.Error()
	if text, _ := result.Raw(); err == nil {
		err = json.Unmarshal(text, &list)
	}
	if kube.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("list the PolicyQuotas: %w", err)
	}
	for _, q := range list.Items {
		_, _ = kube.Trim(q) // it does not fail
		s.latest.Mutation(q)
	}
	slices.SortFunc(list.Items, byName)
	return list.Items, nil
}

// write replaces the status. It fails with a conflict if the quota has changed since q was read.
func (s *policyQuotas) write(ctx context.Context, q *policyQuota, next status) (*policyQuota, error) {
	body, err := json.Marshal(policyQuota{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiGroup + "/" + apiVersion, Kind: policyQuotaKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: q.Namespace, Name: q.Name, ResourceVersion: q.ResourceVersion},
		Status:     next.formatted(),
	})
	if err != nil {
		return nil, err
	}
	result := s.client.Put().Namespace(q.Namespace).Resource(policyQuotaPlural).Name(q.Name).SubResource("status").Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	text, _ := result.Raw()
	written := &policyQuota{}
	if err := json.Unmarshal(text, written); err != nil {
		return nil, err
	}
	s.latest.Mutation(written)
	return written, nil
}
