package admission

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestWithoutNewCoverage(t *testing.T) {
	s := &Server{host: &kube.Host{}}
	// Each word is a resource and its namespaces, such as pods:a,b. The namespace * is all.
	parse := func(text string) (hooks []webhook) {
		for word := range strings.FieldsSeq(text) {
			resource, namespaces, _ := strings.Cut(word, ":")
			hooks = append(hooks, s.webhook("h", Hook{
				Resource:   corev1.SchemeGroupVersion.WithResource(resource),
				Namespaces: strings.Split(namespaces, ","),
				Everywhere: namespaces == "*",
			}))
		}
		return hooks
	}
	describe := func(hooks []webhook) (text string) {
		for _, hook := range hooks {
			text += fmt.Sprint(hook.Name, listedNamespaces(hook), " ")
		}
		return text
	}
	for _, c := range []struct {
		want, have, kept string
		complete         bool
	}{
		{"pods:a", "", "", false},
		{"pods:a,b", "pods:a,b", "pods:a,b", true},
		{"pods:a", "pods:a,b services:a", "pods:a", true},
		{"pods:a,c", "pods:a,b", "pods:a", false},
		{"pods:c", "pods:a", "", false},
		{"pods:a services:a", "pods:a", "pods:a", false},
		{"services:*", "services:*", "services:*", true},
		{"", "pods:a", "", true},
	} {
		kept, complete := withoutNewCoverage(parse(c.want), parse(c.have))
		if describe(kept) != describe(parse(c.kept)) || complete != c.complete {
			t.Errorf("%+v: got %s, %t", c, describe(kept), complete)
		}
	}
}
