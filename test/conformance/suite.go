package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/node"
)

const (
	suiteLog    = "e2e.log"
	suiteReport = "e2e.json"
	// The tests mostly wait, so there are more processes than cores.
	processes = "8"
)

// suite runs Kubernetes' e2e.test. Its fields are absolute paths.
type suite struct {
	tests, ginkgo, kubectl string
	storageDriver          string // describes the hostpath backend to the storage tests
}

func findSuite(ctx context.Context) (suite, error) {
	tests, testsErr := controlplane.Binary(ctx, "e2e.test", nil)
	ginkgo, ginkgoErr := controlplane.Binary(ctx, "ginkgo", nil)
	kubectl, kubectlErr := controlplane.Binary(ctx, "kubectl", nil)
	driver, driverErr := filepath.Abs("test/conformance/storage-driver.yaml")
	found := suite{tests: tests, ginkgo: ginkgo, kubectl: kubectl, storageDriver: driver}
	return found, errors.Join(testsErr, ginkgoErr, kubectlErr, driverErr)
}

// listTests returns the names of all tests.
func (s suite) listTests(ctx context.Context) (names []string, err error) {
	listing, err := output(exec.CommandContext(ctx, s.tests, "--list-tests", "--storage.testdriver="+s.storageDriver))
	for _, match := range regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (.+)$`).FindAllStringSubmatch(listing, -1) {
		names = append(names, match[1])
	}
	return names, err
}

// listImages returns the names of the images that the tests may use, with their tags.
func (s suite) listImages(ctx context.Context) ([]string, error) {
	listing, err := output(exec.CommandContext(ctx, s.tests, "--list-images"))
	return strings.Fields(listing), err
}

// run runs the named tests, and writes their log and report to the folder out. It may return both results and an error.
func (s suite) run(ctx context.Context, cluster *node.Cluster, names []string, out string) (map[string]result, error) {
	// A report from an earlier run must not pass for this one's.
	if err := os.RemoveAll(filepath.Join(out, suiteReport)); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(out, suiteLog))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	args := []string{
		"--procs=" + processes, "--timeout=1h",
		"-v", "--no-color", "--silence-skips", "--output-dir=" + out, "--json-report=" + suiteReport,
	}
	for _, name := range names {
		args = append(args, "--focus="+regexp.QuoteMeta(name)+"$")
	}
	args = append(args, s.tests, "--",
		"--kubeconfig="+cluster.Kubeconfig, "--kubectl-path="+s.kubectl, "--storage.testdriver="+s.storageDriver, "--provider=skeleton")
	cmd := exec.CommandContext(ctx, s.ginkgo, args...)
	cmd.Stdout, cmd.Stderr = log, log
	runErr := cmd.Run()
	if runErr != nil {
		runErr = fmt.Errorf("e2e.test: %w", runErr)
	}

	results, err := readResults(filepath.Join(out, suiteReport))
	return results, errors.Join(runErr, err)
}

// output runs cmd and returns its standard output. If it fails, the error holds its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), nil
}
