package admission

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// refresh reads the Secret, and renews it if necessary. Any replica may call it.
func (s *Server) refresh(ctx context.Context) error { return s.syncSecret(ctx, "") }

// rotate changes the token in the webhooks' paths, which tenants can read in the error of a call that failed.
// Only the leader calls it. It waits for the configurations to have the present token, since the previous one stops working.
func (s *Server) rotate(ctx context.Context) error {
	s.registering.Lock()
	defer s.registering.Unlock()
	inUse := s.current().token
	if err := s.writeAll(ctx); err != nil {
		return err
	}
	return s.syncSecret(ctx, inUse)
}

// syncSecret is refresh. It also rotates the tokens if the present one is outdated.
func (s *Server) syncSecret(ctx context.Context, outdated string) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	ctx = kube.Unlogged(ctx)
	secrets := s.host.Control.CoreV1().Secrets(s.host.Namespace)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		secret, err := secrets.Get(ctx, s.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{"trimtab.dev/store": "webhook"}}}
		} else if err != nil {
			return err
		}
		data := secret.Data
		if outdated != "" && string(data[tokenKey]) == outdated {
			data = rotated(data)
		}
		data, renewed, err := renew(data, s.host.Clock.Now())
		if err == nil && !maps.EqualFunc(data, secret.Data, bytes.Equal) {
			secret.Data = data
			if secret.UID == "" {
				_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
			} else {
				_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
			// The reference keeps the Secret's data away from the recorder.
			about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: s.host.Namespace, Name: s.name, UID: secret.UID}
			err = s.host.ReportRefusal(about, "write the Secret", err)
		}
		if err == nil {
			s.mu.Lock()
			s.credentials = renewed
			s.mu.Unlock()
			s.repairs.Add(struct{}{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("keep the webhooks' certificate in Secret %s/%s: %w", s.host.Namespace, s.name, err)
	}
	return nil
}

func (s *Server) current() credentials {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials
}

func (s *Server) certificate(*tls.ClientHelloInfo) (_ *tls.Certificate, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	leaf, err := s.credentials.leaf(s.leaf, s.hostname, s.host.Clock.Now())
	if err == nil {
		s.leaf = leaf
	}
	return leaf, err
}

func secretsIn(namespace string) kube.Resource[*corev1.Secret] {
	return kube.Trimmed[corev1.Secret](corev1.SchemeGroupVersion.WithResource("secrets"), kube.Namespaced).In(namespace)
}
