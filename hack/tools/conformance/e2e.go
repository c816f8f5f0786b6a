//go:build tools

// Package conformance keeps the modules that Kubernetes' e2e.test needs in go.mod. A tool directive cannot name a test binary.
package conformance

import _ "k8s.io/kubernetes/test/e2e"
