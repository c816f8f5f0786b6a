package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// OldestMinor is the first Kubernetes whose controllers the built-in rules follow.
const OldestMinor = 34

// NewestMinor is the last Kubernetes that the tests have run on.
const NewestMinor = 37

func (a *api) ServerVersion() (*version.Version, error) {
	info, err := a.discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask for the API server's version: %w", err)
	}
	text := info.GitVersion
	if info.EmulationMinor != "" {
		text = info.EmulationMajor + "." + info.EmulationMinor
	}
	v, err := version.ParseGeneric(text)
	if err == nil && v.LessThan(version.MajorMinor(1, OldestMinor)) {
		err = fmt.Errorf("the API server is Kubernetes %s, and the engine needs 1.%d or later; upgrade the cluster first", v, OldestMinor)
	}
	return v, err
}
