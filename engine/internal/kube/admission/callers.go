package admission

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/lru"
	netutils "k8s.io/utils/net"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	// callerLife is how long the verdict on an address is reused. Each new one costs the API server a pass over its pods.
	callerLife = 30 * time.Second
	// A kubelet publishes a pod's address about a second after its containers start. publishWait is how long a new caller waits for that.
	publishWait = 3 * time.Second
	publishPoll = 250 * time.Millisecond
	// lookupTimeout leaves some of Timeout for the request itself.
	lookupTimeout = publishWait + 3*time.Second
	maxCallers    = 1024
	// onPodNetwork selects the pods whose address is their own. The others have their node's, which may be the API server's too.
	onPodNetwork = "spec.hostNetwork=false"
)

// callers decides whether a request that has the right path comes from the API server.
//
// With a client CA it asks for a certificate. Without one it can only refuse what is known not to be the API server:
// a pod outside the trusted namespaces.
type callers struct {
	host    *kube.Host
	trusted sets.Set[string]
	// authorities is nil without a client CA.
	authorities *x509.CertPool
	refusals    prometheus.Counter

	// verdicts maps a netip.Addr to its callerVerdict.
	verdicts *lru.Cache
	lookups  singleflight.Group
}

type callerVerdict struct {
	// refusal is nil for an address that may call.
	refusal error
	// isPod means that some pod has the address.
	isPod   bool
	expires time.Time
}

func newCallers(host *kube.Host, options Options) (c *callers, err error) {
	c = &callers{
		host:     host,
		trusted:  sets.New(options.TrustedNamespaces...).Insert(host.Namespace),
		verdicts: lru.New(maxCallers),
		refusals: promauto.With(host.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "trimtab_webhook_refused_callers_total",
			Help: "Calls with the right path that were refused, because their caller could not be taken for the API server.",
		}),
	}
	if options.ClientCA == "" {
		return c, nil
	}
	if c.authorities, err = cert.NewPool(options.ClientCA); err != nil {
		return nil, fmt.Errorf("--webhook-client-ca: %w", err)
	}
	return c, nil
}

// clientAuth leaves the certificate to check. A failed handshake could not tell the self-test why it failed.
func (c *callers) clientAuth() tls.ClientAuthType {
	if c.authorities == nil {
		return tls.NoClientCert
	}
	return tls.RequestClientCert
}

// check returns why a request is refused, or nil.
func (c *callers) check(r *http.Request) (err error) {
	if c.authorities != nil {
		err = c.checkCertificate(r.TLS.PeerCertificates)
	} else {
		err = c.checkAddress(r.Context(), r.RemoteAddr)
	}
	if err != nil {
		c.refusals.Inc()
	}
	return err
}

func (c *callers) checkCertificate(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return errors.New("the caller shows no client certificate; " +
			"give the API server one in its AdmissionConfiguration, or drop --webhook-client-ca")
	}
	options := x509.VerifyOptions{
		Roots:         c.authorities,
		Intermediates: x509.NewCertPool(),
		CurrentTime:   c.host.Clock.Now(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("--webhook-client-ca does not vouch for the caller's certificate: %w", err)
	}
	return nil
}

func (c *callers) checkAddress(ctx context.Context, remote string) error {
	socket, err := netip.ParseAddrPort(remote)
	if err != nil {
		return err
	}
	address := socket.Addr().Unmap().WithZone("")
	cached, _ := c.verdicts.Get(address)
	last, known := cached.(callerVerdict)
	if known && c.host.Clock.Now().Before(last.expires) {
		return last.refusal
	}

	result, err, _ := c.lookups.Do(address.String(), func() (any, error) {
		// Other requests share this lookup, so it does not end with the first one's caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		judge := c.judge
		// Only an address that is new waits, so the API server's calls wait at most once. No pod calls from loopback.
		if (!known || last.isPod) && !address.IsLoopback() {
			judge = c.judgeNew
		}
		verdict, err := judge(ctx, address)
		if err != nil && !known {
			return nil, err
		}
		if err != nil {
			// The last verdict stands. Otherwise a busy API server would have all of its own calls refused.
			verdict = last
			verdict.expires = c.host.Clock.Now().Add(callerLife)
		}
		c.verdicts.Add(address, verdict)
		return verdict, nil
	})
	if err != nil {
		return fmt.Errorf("cannot tell whether the caller is a tenant's pod: %w", err)
	}
	return result.(callerVerdict).refusal
}

// judgeNew is judge for an address that may be a starting pod's. While a tenant's pod has no address yet, it looks again.
func (c *callers) judgeNew(ctx context.Context, address netip.Addr) (callerVerdict, error) {
	for start := c.host.Clock.Now(); ; c.host.Clock.Sleep(publishPoll) {
		// This comes first. A pod that gets its address between the two reads must be seen by one of them.
		inDoubt, err := c.isTenantStarting(ctx)
		if err != nil {
			return callerVerdict{}, err
		}
		verdict, err := c.judge(ctx, address)
		if err != nil || verdict.isPod || !inDoubt {
			return verdict, err
		}
		if c.host.Clock.Since(start) >= publishWait {
			verdict.expires = c.host.Clock.Now().Add(publishWait)
			return verdict, nil
		}
	}
}

// isTenantStarting reports whether a pod outside the trusted namespaces has a node, and no address yet.
func (c *callers) isTenantStarting(ctx context.Context) (bool, error) {
	selector := onPodNetwork + ",status.phase=Pending,spec.nodeName!=,status.podIP="
	for _, namespace := range sets.List(c.trusted) {
		selector += ",metadata.namespace!=" + namespace
	}
	starting, err := c.host.Control.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: selector, Limit: 1})
	return err == nil && len(starting.Items) > 0, err
}

func (c *callers) judge(ctx context.Context, address netip.Addr) (callerVerdict, error) {
	pods, err := c.podsAt(ctx, address)
	verdict := callerVerdict{isPod: len(pods) > 0, expires: c.host.Clock.Now().Add(callerLife)}
	// A pod that is being removed may still show an address that a trusted pod has now.
	isTrusted := func(pod *kube.Pod) bool { return c.trusted.Has(pod.Namespace) }
	if err != nil || len(pods) == 0 || slices.ContainsFunc(pods, isTrusted) {
		return verdict, err
	}
	pod := pods[0]
	c.host.Log.Warn("refusing a pod that calls the webhooks", "namespace", pod.Namespace, "name", pod.Name, "address", address)
	verdict.refusal = fmt.Errorf("the caller is a pod in namespace %[1]s; "+
		"if it passes on the API server's calls, add %[1]s to --webhook-trusted-namespaces", pod.Namespace)
	return verdict, nil
}

// podsAt returns the unfinished pods that have an address.
func (c *callers) podsAt(ctx context.Context, address netip.Addr) (found []*kube.Pod, _ error) {
	collect := func(selector string) error {
		return kube.Each(ctx, c.host.ControlLive, kube.Pods().Matching(selector), func(pod *kube.Pod) error {
			if !pod.IsFinished() && slices.Contains(pod.IPs, address.String()) {
				found = append(found, pod)
			}
			return nil
		})
	}
	if err := collect(onPodNetwork + ",status.podIP=" + address.String()); err != nil || found != nil {
		return found, err
	}

	// The API server can select a pod only by its first address. To find one by its second, the engine reads them all.
	isSecond, err := c.isSecondFamily(ctx, address)
	if err == nil && isSecond {
		err = collect(onPodNetwork)
	}
	return found, err
}

// isSecondFamily reports whether pods have two addresses, of which the second is of this address's family. It looks at one pod.
func (c *callers) isSecondFamily(ctx context.Context, address netip.Addr) (bool, error) {
	one := metav1.ListOptions{FieldSelector: onPodNetwork + ",status.phase=Running,status.podIP!=", Limit: 1}
	running, err := c.host.Control.CoreV1().Pods("").List(ctx, one)
	if err != nil || len(running.Items) == 0 {
		return false, err
	}
	addresses := running.Items[0].Status.PodIPs
	return len(addresses) > 1 && netutils.IsIPv6String(addresses[1].IP) == address.Is6(), nil
}
