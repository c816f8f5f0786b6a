package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/node"
)

const webServer = "trap 'exit 0' TERM; echo ok >/tmp/index.html; httpd -f -h /tmp & wait"

// buildTestImages builds images under the names that the tests ask for, because the node cannot pull any.
func buildTestImages(ctx context.Context, cluster *node.Cluster, suite suite) error {
	names, err := suite.listImages(ctx)
	if err != nil {
		return err
	}
	matching := func(pattern string) []string {
		wanted := regexp.MustCompile(pattern)
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !wanted.MatchString(name) })
	}
	agnhost, err := controlplane.Binary(ctx, "agnhost", nil)
	if err != nil {
		return err
	}
	clients, err := networkClients(ctx)
	if err != nil {
		return err
	}

	for _, image := range []node.Image{
		{Names: matching(`/e2e-test-images/agnhost:`), Program: agnhost, Args: []string{"pause"}, Files: clients},
		{Names: matching(`/pause:`)},
		// One CronJob test gives no command, and expects its Jobs to finish.
		{Names: matching(`/busybox:`), Args: []string{"sh"}},
		// The selected tests need no more of these web servers than an index page.
		{Names: matching(`/(nginx|httpd):`), Args: []string{"sh", "-c", webServer}},
	} {
		if err := cluster.BuildImage(ctx, image); err != nil {
			return err
		}
	}
	return nil
}

// networkClients returns the programs that the Service tests run in agnhost's image, with their shared libraries.
// The keys are paths in the image, and the values are paths on this machine.
func networkClients(ctx context.Context) (map[string]string, error) {
	files := map[string]string{}
	for _, program := range []struct{ inImage, name, debianPackage string }{
		{"/bin/curl", "curl", "curl"},
		// The nc of busybox cannot send UDP.
		{"/bin/nc", "nc.openbsd", "netcat-openbsd"},
		// The wget of Debian's busybox crashes when it is given a timeout.
		{"/bin/wget", "wget", "wget"},
		// The shell of busybox would run its own nc and wget, whatever is on PATH.
		{"/bin/sh", "bash", "bash"},
	} {
		path, err := exec.LookPath(program.name)
		if err != nil {
			return nil, fmt.Errorf("%s is not on PATH (Debian's package %s)", program.name, program.debianPackage)
		}
		files[program.inImage] = path

		libraries, err := output(exec.CommandContext(ctx, "ldd", path))
		if err != nil {
			return nil, err
		}
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(libraries, -1) {
			files[library] = library
		}
	}
	return files, nil
}
