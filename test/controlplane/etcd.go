package controlplane

import (
	"context"
	"net/http"
	"path/filepath"
)

func (c *Cluster) startEtcd(ctx context.Context) (url string, err error) {
	name := filepath.Base(c.Dir)
	err = onFreePort(func(port int) error {
		url = loopbackURL("http", port)
		_, err := c.launch(ctx, server{
			name: "etcd",
			args: []string{
				"--name=" + name,
				"--data-dir=" + filepath.Join(c.Dir, "etcd"),
				"--listen-client-urls=" + url,
				"--advertise-client-urls=" + url,
				"--listen-peer-urls=" + loopbackURL("http", 0), // no peer ever calls
				"--unsafe-no-fsync",
				"--log-level=warn",
			},
			ready: func(ctx context.Context) error {
				// The name tells our etcd from another cluster's that won the port.
				if err := c.probe(ctx, http.MethodPost, url+"/v3/cluster/member/list", "", name); err != nil {
					return err
				}
				return c.probe(ctx, http.MethodGet, url+"/health", "", "true")
			},
		})
		return err
	})
	return url, err
}
