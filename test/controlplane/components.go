package controlplane

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// StartControllerManager runs a kube-controller-manager with the given
// --controllers and returns once it has set them up; their caches may still be
// filling. Several may run at once. The cluster's Stop ends them too.
func (c *Cluster) StartControllerManager(ctx context.Context, controllers []string, args ...string) (*Process, error) {
	if len(controllers) == 0 {
		return nil, errors.New(`kube-controller-manager needs at least one controller, or "*"`)
	}
	own := []string{
		"--controllers=" + strings.Join(controllers, ","),
		"--flex-volume-plugin-dir=" + filepath.Join(c.Dir, "flexvolume"), // or it makes one under /usr
	}
	// It is healthy from the start, but lists its controllers only once they are set up.
	return c.startComponent(ctx, "kube-controller-manager", slices.Concat(own, args), "/healthz?verbose", "-controller ok")
}

// StartScheduler is for a cluster that began without one.
func (c *Cluster) StartScheduler(ctx context.Context) error {
	_, err := c.startComponent(ctx, "kube-scheduler", nil, "/readyz", "ok")
	return err
}

// startComponent runs a client of the API server, which is ready once its page
// at path holds want.
func (c *Cluster) startComponent(ctx context.Context, name string, args []string, path, want string) (p *Process, err error) {
	client := []string{
		"--kubeconfig=" + c.Kubeconfig,
		"--leader-elect=false",
		"--kube-api-qps=" + strconv.Itoa(clientQPS),
		"--kube-api-burst=" + strconv.Itoa(clientBurst),
	}
	err = onFreePort(func(port int) error {
		p, err = c.launch(ctx, server{
			name: name,
			args: slices.Concat(c.servingArgs(port), client, args),
			ready: func(ctx context.Context) error {
				return c.probe(ctx, http.MethodGet, loopbackURL("https", port)+path, "", want)
			},
		})
		return err
	})
	return p, err
}
