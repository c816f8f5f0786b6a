package kube

import (
	"fmt"
	"hash/fnv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// DNSLabel turns a DNS subdomain into a DNS label. It adds a hash to a name that it changes, so that different names stay different.
func DNSLabel(name string) string {
	if validation.IsDNS1035Label(name) == nil {
		return name
	}
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(name)) // a hash's Write does not fail
	return fmt.Sprintf("%.54s-%08x", strings.ReplaceAll(name, ".", "-"), sum.Sum32())
}
