package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// packageChart returns the path of the chart's archive. Its default image is this version in the repository.
func (r release) packageChart(repository string) (string, error) {
	// Helm would take v1 for 1.0.0, and the chart's version would then differ from the image's.
	if !regexp.MustCompile(`^v?\d+\.\d+\.\d+(-.+)?$`).MatchString(r.version) {
		return "", fmt.Errorf("VERSION is %q, which a chart cannot have; use a version such as v1.2.3 or v1.2.3-rc.1", r.version)
	}
	dir := filepath.Join(r.scratch, "chart")
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(r.checkout, "deploy", "chart"))); err != nil {
		return "", err
	}
	if err := setRepository(filepath.Join(dir, "values.yaml"), repository); err != nil {
		return "", err
	}

	version := strings.TrimPrefix(r.version, "v")
	err := r.command(r.helm, "package", dir, "--version", version, "--app-version", r.version, "--destination", r.scratch).Run()
	if err != nil {
		return "", fmt.Errorf("helm package: %w", err)
	}
	return filepath.Join(r.scratch, product+"-"+version+".tgz"), nil
}

// setRepository edits the text, so that helm show values keeps the comments.
func setRepository(valuesFile, repository string) error {
	values, err := os.ReadFile(valuesFile)
	if err != nil {
		return err
	}
	const key = "\n  repository: "
	before, after, found := strings.Cut(string(values), key+product+"\n")
	if !found {
		return fmt.Errorf("deploy/chart/values.yaml does not set image.repository to %s", product)
	}
	return os.WriteFile(valuesFile, []byte(before+key+repository+"\n"+after), 0o644)
}

func (r release) pushChart(archive, registry string) error {
	target, err := url.Parse("oci://" + registry)
	if err != nil {
		return err
	}
	push := r.command(r.helm, "push", archive, target.String())
	push.Stdout = os.Stdout
	// The image's client falls back to HTTP for a registry on this machine. Helm must be told to.
	if host := target.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		push.Args = append(push.Args, "--plain-http")
	}
	if err := push.Run(); err != nil {
		return fmt.Errorf("helm push to %s: %w", target, err)
	}
	return nil
}
