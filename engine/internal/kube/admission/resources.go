package admission

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func validatingResource() kube.Resource[*metav1.PartialObjectMetadata] {
	return kube.MetadataOf(registrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"), kube.ClusterScoped)
}

func mutatingResource() kube.Resource[*metav1.PartialObjectMetadata] {
	return kube.MetadataOf(registrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), kube.ClusterScoped)
}

func secretsIn(namespace string) kube.Resource[*corev1.Secret] {
	return kube.Trimmed[corev1.Secret](corev1.SchemeGroupVersion.WithResource("secrets"), kube.Namespaced).In(namespace)
}
