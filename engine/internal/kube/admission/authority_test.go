package admission

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"
)

func TestTheCertificateIsTrustedForYearsByABundleAMonthOld(t *testing.T) {
	for _, host := range []string{"trimtab.trimtab.svc", "127.0.0.1"} {
		var (
			data    map[string][]byte
			leaf    *tls.Certificate
			bundles [][]byte
			tokens  = map[string]bool{}
		)
		for days, now := 0, time.Now(); days < 1000; days, now = days+1, now.Add(day) {
			next, c, err := renew(data, now)
			if err == nil {
				leaf, err = c.leaf(leaf, host, now)
			}
			if err != nil {
				t.Fatal(err)
			}
			data, bundles, tokens[c.token] = next, append(bundles, c.bundle()), true
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(bundles[max(0, days-30)])
			if _, err := leaf.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: now.Add(day / 2)}); err != nil ||
				len(c.authorities) > 2 {
				t.Fatalf("day %d, with %d authorities: %v", days, len(c.authorities), err)
			}
		}
		if len(tokens) != 1 {
			t.Errorf("the token changed %d times", len(tokens)-1)
		}
	}
}

func TestADamagedOrExpiredAuthorityIsReplaced(t *testing.T) {
	now := time.Now()
	old, _, err := renew(nil, now.Add(-2*authorityLife))
	if err != nil {
		t.Fatal(err)
	}
	old[authorityPrefix+"damaged.pem"], old["theirs"] = []byte("nonsense"), []byte("kept")
	data, c, err := renew(old, now)
	if err != nil || len(c.authorities) != 1 || len(data) != 5 || string(data["theirs"]) != "kept" {
		t.Fatalf("%d authorities in %d keys: %v", len(c.authorities), len(data), err)
	}
	if _, err := c.leaf(nil, "host", now); err != nil {
		t.Error(err)
	}
}

func TestATokenThatFitsNoPathIsReplaced(t *testing.T) {
	_, c, err := renew(map[string][]byte{tokenKey: []byte("a/b\n")}, time.Now())
	if err != nil || strings.ContainsAny(c.token, "/\n") {
		t.Errorf("got the token %q, %v", c.token, err)
	}
}

func TestATokenIsAcceptedOneRotationBeforeAndAfterItsOwn(t *testing.T) {
	var generations []credentials
	data := map[string][]byte{tokenKey: []byte("from-an-earlier-release")}
	for range 4 {
		renewed, c, err := renew(data, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		generations = append(generations, c)
		data = rotated(renewed)
	}
	if generations[0].token != "from-an-earlier-release" {
		t.Errorf("the stored token became %q", generations[0].token)
	}
	for i, replica := range generations {
		for j, caller := range generations {
			if want := max(i-j, j-i) <= 1; replica.accepts(caller.token) != want {
				t.Errorf("generation %d accepts the token of generation %d: %t", i, j, !want)
			}
		}
	}
}
