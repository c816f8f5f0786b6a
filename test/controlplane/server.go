package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// readyTimeout is generous because tests start several clusters on few cores.
const readyTimeout = 3 * time.Minute

// server is one program of the control plane.
type server struct {
	name  string
	args  []string
	ready func(context.Context) error // nil once it serves, else the reason why not
}

// StartServer runs one more program, with its log in Dir, and returns once ready returns nil.
// The cluster's Stop ends it too.
func (c *Cluster) StartServer(ctx context.Context, path string, args []string, ready func(context.Context) error) (*Process, error) {
	return c.launchFrom(ctx, path, server{name: filepath.Base(path), args: args, ready: ready})
}

// launch starts s and waits until it is ready.
func (c *Cluster) launch(ctx context.Context, s server) (*Process, error) {
	path, err := Binary(ctx, s.name, c.progress)
	if err != nil {
		return nil, err
	}
	return c.launchFrom(ctx, path, s)
}

func (c *Cluster) launchFrom(ctx context.Context, path string, s server) (*Process, error) {
	began := time.Now()
	p, err := c.spawn(s, path)
	if err != nil {
		return nil, err
	}
	if err := awaitReady(ctx, p, s.ready); err != nil {
		p.Kill()
		log := p.Log()
		if strings.Contains(log, "address already in use") {
			err = errPortTaken
		}
		return nil, fmt.Errorf("%s is not ready: %w; its log ends:\n%s", s.name, err, tail(log))
	}
	fmt.Fprintf(c.progress, "%s is ready after %s\n", s.name, time.Since(began).Round(100*time.Millisecond))
	return p, nil
}

func (c *Cluster) spawn(s server, path string) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil, errors.New("the cluster has been stopped")
	}
	// The log files are numbered, because two controller managers may run at once.
	logFile := filepath.Join(c.Dir, fmt.Sprintf("%d-%s.log", len(c.processes), s.name))
	p, err := StartProcess(s.name, path, logFile, nil, s.args...)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

func awaitReady(ctx context.Context, p *Process, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		// Whoever else holds the port may accept and never answer.
		attempt, cancelAttempt := context.WithTimeout(ctx, 5*time.Second)
		err := ready(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-ticker.C:
		case <-p.Done():
			if err := p.Wait(); err != nil {
				return err
			}
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("%w (last probe: %w)", ctx.Err(), err)
		}
	}
}

// servingArgs are the flags that keep a Kubernetes server on loopback.
func (c *Cluster) servingArgs(port int) []string {
	return []string{
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + c.credentials.certFile,
		"--tls-private-key-file=" + c.credentials.keyFile,
	}
}

// probe succeeds if url answers 200 with a body that holds want.
func (c *Cluster) probe(ctx context.Context, method, url, token, want string) error {
	client, err := rest.HTTPClientFor(&rest.Config{
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.cert},
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		return fmt.Errorf("%s answered %s: %s", url, response.Status, tail(string(body)))
	}
	return nil
}
