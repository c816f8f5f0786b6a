package controlplane

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
)

func (c *Cluster) startEtcd(ctx context.Context) (url string, err error) {
	err = onFreePort(func(port int) error {
		url = loopbackURL("http", port)
		c.etcdServer.server = c.etcd(port)
		return c.launchEtcd(ctx)
	})
	return url, err
}

func (c *Cluster) launchEtcd(ctx context.Context) error {
	p, err := c.launch(ctx, c.etcdServer.server)
	if err == nil {
		c.etcdServer.process = p
	}
	return err
}

// RestartEtcd kills etcd, and starts it again on the same data and port.
func (c *Cluster) RestartEtcd(ctx context.Context) error {
	c.restart.Lock()
	defer c.restart.Unlock()
	c.etcdServer.process.Kill()
	return retryTakenPort(func() error { return c.launchEtcd(ctx) })
}

func (c *Cluster) etcd(port int) server {
	name := filepath.Base(c.Dir)
	url := loopbackURL("http", port)
	return server{
		name: "etcd",
		args: []string{
			"--name=" + name,
			"--data-dir=" + filepath.Join(c.Dir, "etcd"),
			"--listen-client-urls=" + url,
			"--advertise-client-urls=" + url,
			"--listen-peer-urls=" + loopbackURL("http", 0), // no peer ever calls
			"--heartbeat-interval=10",
			"--election-timeout=100", // or it spends up to a second before electing itself
			"--unsafe-no-fsync",
			"--log-level=warn",
		},
		ready: func(ctx context.Context) error {
			// The name tells our etcd from another cluster's that won the port.
			if err := c.probe(ctx, http.MethodPost, url+"/v3/cluster/member/list", "", `"`+name+`"`); err != nil {
				return err
			}
			return c.probe(ctx, http.MethodGet, url+"/health", "", "true")
		},
	}
}

// BackUpEtcd copies etcd's data, and returns the copy for RestoreEtcd. Requests wait meanwhile.
func (c *Cluster) BackUpEtcd() (backup string, err error) {
	c.restart.Lock()
	defer c.restart.Unlock()
	if backup, err = os.MkdirTemp(c.Dir, "backup-"); err != nil {
		return "", err
	}
	// The files of a stopped process are as a crash would leave them, which etcd can recover from.
	if err := c.etcdServer.process.Signal(syscall.SIGSTOP); err != nil {
		return "", err
	}
	err = os.CopyFS(backup, os.DirFS(filepath.Join(c.Dir, "etcd")))
	return backup, errors.Join(err, c.etcdServer.process.Signal(syscall.SIGCONT))
}

// RestoreEtcd takes the cluster back to a backup, which it uses up. It restarts etcd and the
// API server. The caller restarts any controller manager, whose caches are then wrong.
func (c *Cluster) RestoreEtcd(ctx context.Context, backup string) error {
	c.restart.Lock()
	defer c.restart.Unlock()
	c.apiServer.process.Kill()
	c.etcdServer.process.Kill()
	data := filepath.Join(c.Dir, "etcd")
	if err := errors.Join(os.RemoveAll(data), os.Rename(backup, data)); err != nil {
		return err
	}
	if err := retryTakenPort(func() error { return c.launchEtcd(ctx) }); err != nil {
		return err
	}
	return retryTakenPort(func() error { return c.launchAPIServer(ctx) })
}
