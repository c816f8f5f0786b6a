package controlplane

import (
	"errors"
	"io"
	"net/url"
	"strconv"
	"testing"
)

func TestAnotherClustersEtcdIsNotMistakenForOurs(t *testing.T) {
	newCluster := func() *Cluster {
		c := &Cluster{Dir: t.TempDir(), progress: io.Discard}
		t.Cleanup(c.Stop)
		return c
	}
	address, err := newCluster().startEtcd(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	parsed, _ := url.Parse(address)
	taken, _ := strconv.Atoi(parsed.Port())

	second := newCluster()
	var results []error
	err = onFreePort(func(port int) error {
		if results == nil {
			port = taken
		}
		_, err := second.launch(t.Context(), second.etcd(port))
		results = append(results, err)
		return err
	})
	if err != nil || !errors.Is(results[0], errPortTaken) {
		t.Errorf("the attempts gave %v, want a taken port and then success", results)
	}
}
