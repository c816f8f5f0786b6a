package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"
)

// credentials are made afresh for each cluster, so a probe that reaches another
// cluster's port fails instead of reporting ready.
type credentials struct {
	cert       []byte // self-signed, PEM; every server presents it
	adminToken string

	certFile  string
	keyFile   string // also signs service account tokens
	tokenFile string
}

func writeCredentials(dir string, nodeAddress netip.Addr) (credentials, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return credentials{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return credentials{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "trimtab test control plane"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	if nodeAddress.IsValid() {
		// Pods call the API server at the first address of the Service range.
		template.IPAddresses = append(template.IPAddresses, nodeAddress.AsSlice(), net.IPv4(10, 96, 0, 1))
		template.DNSNames = []string{"kubernetes.default.svc"}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return credentials{}, err
	}
	c := credentials{
		cert:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		adminToken: rand.Text(),
		certFile:   filepath.Join(dir, "serving.crt"),
		keyFile:    filepath.Join(dir, "serving.key"),
		tokenFile:  filepath.Join(dir, "tokens.csv"),
	}
	return c, errors.Join(
		os.WriteFile(c.certFile, c.cert, 0o600),
		os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
		os.WriteFile(c.tokenFile, []byte(c.adminToken+",admin,admin,system:masters\n"), 0o600),
	)
}
