package admission

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/keyutil"
)

const (
	day = 24 * time.Hour

	authorityLife = 365 * day
	// An authority gets a successor when it has renewAt left, and stops signing when it has
	// retireAt left. The API server has the time in between to learn of the new one.
	renewAt  = 120 * day
	retireAt = 60 * day

	leafLife = 2 * day
	// clockSkew is how far the API server's clock may be behind.
	clockSkew = time.Hour

	authorityPrefix = "authority-"

	// These keys of the Secret hold the tokens.
	tokenKey         = "token"
	nextTokenKey     = "next-token"
	previousTokenKey = "previous-token"
)

// credentials are the webhook's Secret. Replicas share only the authorities;
// each signs a serving certificate for itself, so those need no coordination.
type credentials struct {
	// authorities are valid now, and the one that expires first is first.
	authorities []tls.Certificate
	// token is in the webhooks' paths. Most API servers present no client certificate, so
	// without the token any pod that finds the Service could reserve another tenant's quota.
	token string
	// accepted has the previous, the present and the next token. So it does not matter
	// whether a replica or an API server is the first to hear of a rotation.
	accepted [][]byte
}

// renew returns a copy of a Secret's data, and the credentials in that copy.
// It removes expired or damaged entries, and adds missing ones.
func renew(data map[string][]byte, now time.Time) (map[string][]byte, credentials, error) {
	var c credentials
	data = maps.Clone(data)
	if data == nil {
		data = map[string][]byte{}
	}
	for key, text := range data {
		if !strings.HasPrefix(key, authorityPrefix) {
			continue
		}
		if pair, err := tls.X509KeyPair(text, text); err == nil && now.Before(pair.Leaf.NotAfter) {
			c.authorities = append(c.authorities, pair)
		} else {
			delete(data, key)
		}
	}
	slices.SortFunc(c.authorities, func(a, b tls.Certificate) int { return a.Leaf.NotAfter.Compare(b.Leaf.NotAfter) })
	if n := len(c.authorities); n == 0 || c.authorities[n-1].Leaf.NotAfter.Sub(now) < renewAt {
		pair, err := sign(&x509.Certificate{
			Subject:               pkix.Name{CommonName: "trimtab webhooks"},
			NotBefore:             now.Add(-clockSkew),
			NotAfter:              now.Add(authorityLife),
			IsCA:                  true,
			BasicConstraintsValid: true,
			KeyUsage:              x509.KeyUsageCertSign,
		}, nil)
		if err != nil {
			return nil, c, err
		}
		key, err := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
		if err != nil {
			return nil, c, err
		}
		data[authorityPrefix+now.UTC().Format("20060102-150405")+".pem"] = append(certificatePEM(pair), key...)
		c.authorities = append(c.authorities, pair)
	}
	for _, key := range []string{previousTokenKey, tokenKey, nextTokenKey} {
		// The API server takes only a DNS name as a segment of a webhook's path.
		if validation.IsDNS1123Subdomain(string(data[key])) != nil {
			data[key] = []byte(strings.ToLower(rand.Text()))
		}
		c.accepted = append(c.accepted, data[key])
	}
	c.token = string(data[tokenKey])
	return data, c, nil
}

// rotated returns a copy of a Secret's data in which the next token is the present one. renew then adds a next one.
func rotated(data map[string][]byte) map[string][]byte {
	data = maps.Clone(data)
	data[previousTokenKey] = data[tokenKey]
	data[tokenKey] = data[nextTokenKey]
	delete(data, nextTokenKey)
	return data
}

func (c credentials) accepts(token string) bool {
	return slices.ContainsFunc(c.accepted, func(known []byte) bool { return subtle.ConstantTimeCompare(known, []byte(token)) == 1 })
}

func certificatePEM(pair tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
}

// bundle returns the certificates that the API server must trust, as PEM.
func (c credentials) bundle() []byte {
	var all bytes.Buffer
	for _, authority := range c.authorities {
		all.Write(certificatePEM(authority))
	}
	return all.Bytes()
}

// leaf returns a serving certificate. It reuses current if that has the right signer and more than half of its life left.
func (c credentials) leaf(current *tls.Certificate, host string, now time.Time) (*tls.Certificate, error) {
	i := slices.IndexFunc(c.authorities, func(a tls.Certificate) bool { return a.Leaf.NotAfter.Sub(now) > retireAt })
	if i < 0 {
		return nil, errors.New("every certificate authority is about to expire")
	}
	signer := c.authorities[i]
	if current != nil && current.Leaf.NotAfter.Sub(now) > leafLife/2 && bytes.Equal(current.Leaf.AuthorityKeyId, signer.Leaf.SubjectKeyId) {
		return current, nil
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "trimtab"},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(leafLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	pair, err := sign(template, &signer)
	return &pair, err
}

// sign makes a key and its certificate. If signer is nil, the certificate is self-signed.
func sign(template *x509.Certificate, signer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
