package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// These are the statuses of an empty review. The engine reads it only if it accepts the path and the caller.
const (
	callAccepted  = http.StatusBadRequest
	callerRefused = http.StatusForbidden
	pathUnknown   = http.StatusNotFound
)

func (w *world) quotaWebhook() registrationv1.WebhookClientConfig {
	w.t.Helper()
	return get(w, w.configurations(), configuration).Webhooks[0].ClientConfig
}

// callWebhook sends an empty review from a loopback address, and returns the status.
func (w *world) callWebhook(to registrationv1.WebhookClientConfig, from string, certificates ...tls.Certificate) int {
	w.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(to.CABundle)
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	transport := &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: certificates}}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Post(*to.URL, "application/json", strings.NewReader("{}"))
	w.must(err)
	w.must(response.Body.Close())
	return response.StatusCode
}

// podAt makes a pod whose status has a phase and addresses.
func (w *world) podAt(namespace string, pod *corev1.Pod, phase corev1.PodPhase, addresses ...string) {
	w.t.Helper()
	pods := w.client.CoreV1().Pods(namespace)
	pod = create(w, pods, pod)
	pod.Status = corev1.PodStatus{Phase: phase, PodIP: addresses[0]}
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	w.must(errorOf(pods.UpdateStatus(w.ctx, pod, metav1.UpdateOptions{})))
}

func TestATenantsPodCannotUseTheWebhooksPath(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.defineKinds()
	onHost := newPod("on-host", "")
	onHost.Spec.HostNetwork = true
	w.podAt(w.name, newPod("a-dual-stack", ""), corev1.PodRunning, "fd00::3", "127.0.0.3")
	w.podAt(w.name, newPod("tenant", ""), corev1.PodPending, "127.0.0.2")
	w.podAt(w.name, newPod("finished", ""), corev1.PodSucceeded, "127.0.0.4")
	w.podAt(w.name, onHost, corev1.PodPending, "127.0.0.1")
	w.podAt("kube-system", newPod("konnectivity", ""), corev1.PodPending, "127.0.0.5")
	e := w.quotaEngine()
	w.policyQuota("q", "hard: {services: 100}")

	for from, want := range map[string]int{
		"127.0.0.1": callAccepted,
		"127.0.0.2": callerRefused,
		"127.0.0.3": callerRefused,
		"127.0.0.4": callAccepted,
		"127.0.0.5": callAccepted,
	} {
		equal(w, "the status of a call from "+from, want, w.callWebhook(w.quotaWebhook(), from))
	}
	e.awaitMetric("trimtab_webhook_refused_callers_total 2")
	w.must(e.Stop())

	// The paths change, and no create fails for it.
	leaked := w.quotaWebhook()
	e = w.engine("--controllers=quota", "--webhook-path-rotation=2s",
		"--webhook-address="+strings.Split(*leaked.URL, "/")[2], "--webhook-url=https://"+strings.Split(*leaked.URL, "/")[2])
	e.awaitController("quota")
	w.until("the path is no longer known", func() bool {
		w.must(errorOf(w.services().Create(w.ctx, service(corev1.ServiceTypeClusterIP, 1), metav1.CreateOptions{DryRun: []string{"All"}})))
		return w.callWebhook(leaked, "127.0.0.4") == pathUnknown
	})
	w.must(e.Stop())

	// If the API server's own calls come from such a pod, the self-test says so.
	w.podAt(w.name, newPod("tunnel", ""), corev1.PodPending, "127.0.0.1")
	e = w.quotaEngine()
	e.awaitMetric("trimtab_webhook_unreachable 1")
	w.contains(w.cli(1, "doctor").stdout, "add "+w.name+" to --webhook-trusted-namespaces", "--webhook-trusted-namespaces=kube-system,")
	w.must(e.Stop())
	w.quotaEngine("--webhook-trusted-namespaces=" + w.name).awaitMetric("trimtab_webhook_unreachable 0")
}

// clientCertificate writes a self-signed certificate and its key to one file.
func clientCertificate(t *testing.T, file string) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	certificate, certErr := cert.NewSelfSignedCACert(cert.Config{CommonName: filepath.Base(file)}, key)
	keyText, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	text, err := cert.EncodeCertificates(certificate)
	if err := errors.Join(err, os.WriteFile(file, append(text, keyText...), 0o600)); err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}
}

// admissionConfig returns the API server's flag for an AdmissionConfiguration with one plugin.
func admissionConfig(t *testing.T, plugin, configuration string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "admission.yaml")
	text := fmt.Sprintf("apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\n"+
		"plugins: [{name: %s, configuration: {apiVersion: apiserver.config.k8s.io/v1, %s}}]\n", plugin, configuration)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return "--admission-control-config-file=" + file
}

func TestWithAClientCAOnlyTheAPIServerMayCall(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ofServer, ofStranger, kubeconfig := filepath.Join(dir, "server.pem"), filepath.Join(dir, "stranger.pem"), filepath.Join(dir, "kubeconfig")
	server, stranger := clientCertificate(t, ofServer), clientCertificate(t, ofStranger)
	user := fmt.Sprintf("{client-certificate: %[1]q, client-key: %[1]q}", ofServer)
	users := "apiVersion: v1\nkind: Config\nusers: [{name: '*', user: " + user + "}]\n"
	if err := os.WriteFile(kubeconfig, []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	w := ownWorld(t, admissionConfig(t, "ValidatingAdmissionWebhook",
		fmt.Sprintf("kind: WebhookAdmissionConfiguration, kubeConfigFile: %q", kubeconfig)))
	w.defineKinds()

	e := w.quotaEngine("--webhook-client-ca=" + ofServer)
	w.policyQuota("q", "hard: {pods: 0}")
	w.forbidden(w.tryPod(newPod("", "")), "exceeded quota")
	equal(w, "the status with no certificate", callerRefused, w.callWebhook(w.quotaWebhook(), "127.0.0.1"))
	equal(w, "the status with a stranger's", callerRefused, w.callWebhook(w.quotaWebhook(), "127.0.0.1", stranger))
	equal(w, "the status with the API server's", callAccepted, w.callWebhook(w.quotaWebhook(), "127.0.0.1", server))
	w.must(e.Stop())

	// The API server has no certificate for mutating webhooks. The self-test must not pass on the validating ones alone.
	w.quotaEngine("--controllers=quota,service-ip", "--webhook-client-ca="+ofServer).awaitLog("shows no client certificate")
}
