package admission

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Options say where the webhooks are served, and how the API server gets there.
type Options struct {
	Address string
	// One of URL and Service is set. The Service is in the engine's namespace, on port 443.
	URL, Service  string
	FailurePolicy string
	// Owner, if set, is a ClusterRole that owns the configurations. Deleting it deletes them.
	Owner string
	// PathRotation is how often the token in the webhooks' paths changes.
	PathRotation time.Duration
	// TrustedNamespaces are those, besides the engine's, whose pods may pass on the API server's calls.
	TrustedNamespaces []string
	// ClientCA, if set, is a PEM file of the authorities that sign the API server's client certificate.
	ClientCA string
}

// Reachable reports whether the options tell the API server how to reach the engine.
func (o Options) Reachable() bool { return o.URL != "" || o.Service != "" }

// Validate checks the options without using them.
func (o Options) Validate() error {
	if o.FailurePolicy != string(registrationv1.Fail) && o.FailurePolicy != string(registrationv1.Ignore) {
		return fmt.Errorf("--webhook-failure-policy is %q; want Fail or Ignore", o.FailurePolicy)
	}
	if o.PathRotation < time.Second {
		return fmt.Errorf("--webhook-path-rotation is %s; want at least 1s", o.PathRotation)
	}
	for _, name := range o.TrustedNamespaces {
		if validation.IsDNS1123Label(name) != nil {
			return fmt.Errorf("--webhook-trusted-namespaces has %q, which is not a namespace's name", name)
		}
	}
	if o.URL == "" {
		return nil
	}
	if u, err := url.Parse(o.URL); err != nil || !isHTTPSOrigin(u) {
		return fmt.Errorf("--webhook-url is %q; want https://HOST:PORT", o.URL)
	}
	if o.Service != "" {
		return errors.New("give --webhook-url or --webhook-service, not both")
	}
	return nil
}

// isHTTPSOrigin reports whether u is an https URL with a host, and with no path or query.
func isHTTPSOrigin(u *url.URL) bool {
	hasPath := u.Path != "" && u.Path != "/"
	hasQuery := u.RawQuery != ""
	return u.Scheme == "https" && u.Hostname() != "" && !hasPath && !hasQuery
}
