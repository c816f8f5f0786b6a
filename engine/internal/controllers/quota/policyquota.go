package quota

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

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
	client rest.Interface
	cache  *kube.Cache[*policyQuota]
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
	return &policyQuotas{client: client, cache: kube.Private(host, policyQuotaResource())}, nil
}

func policyQuotaResource() kube.Resource[*policyQuota] {
	resource := schema.GroupVersionResource{Group: apiGroup, Version: apiVersion, Resource: policyQuotaPlural}
	return kube.Parse(kube.Custom(resource, kube.Namespaced), func(raw *unstructured.Unstructured) (*policyQuota, error) {
		text, err := raw.MarshalJSON()
		if err != nil {
			return nil, err
		}
		q := &policyQuota{}
		err = json.Unmarshal(text, q)
		return kube.TrimMetadata(q), err
	})
}

// fetchPolicyQuotas returns none if the kind is not defined.
func fetchPolicyQuotas(ctx context.Context, live kube.Live, namespace string) ([]*policyQuota, error) {
	quotas, err := kube.FetchAll(ctx, live, policyQuotaResource().In(namespace))
	return quotas, kube.IgnoreNotFound(err)
}

// watch waits until the kind is defined, then keeps the cache until ctx ends.
// It calls known whenever s.all may start to return a complete list.
func (s *policyQuotas) watch(ctx context.Context, log *slog.Logger, known func()) {
	s.cache.RunOnceListable(ctx, crdPoll, func() {
		if err := s.cache.ListError(); apierrors.IsNotFound(err) {
			log.Warn("the kind PolicyQuota is not defined yet; apply deploy/chart/crds")
		} else if err != nil && ctx.Err() == nil {
			log.Warn("PolicyQuotas cannot be listed", "error", err)
		}
		known()
	})
}

// all returns the cached quotas. The list is complete only if known is true.
func (s *policyQuotas) all() (quotas []*policyQuota, known bool) {
	known = s.cache.HasSynced() || apierrors.IsNotFound(s.cache.ListError())
	return s.cache.List(), known
}

func byName(a, b *policyQuota) int { return strings.Compare(a.Name, b.Name) }

func (s *policyQuotas) cached(namespace string) []*policyQuota {
	quotas := s.cache.In(namespace)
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
		s.cache.Remember(kube.TrimMetadata(q))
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
	s.cache.Remember(kube.TrimMetadata(written))
	return written, nil
}
