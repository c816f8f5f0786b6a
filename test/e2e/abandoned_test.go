package e2e

import (
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStatusNamesAWebhookConfigurationThatNoEngineAnswers(t *testing.T) {
	w := quotaWorld(t)
	w.engine("--controllers=storage", "--hostpath-root", w.dir)
	second := w.quotaEngine("--instance=second")
	w.policyQuota("q", "hard: {pods: 5}")
	w.until("the webhook is registered", func() bool {
		return errorOf(w.configurations().Get(w.ctx, "trimtab-second", metav1.GetOptions{})) == nil
	})
	names := func(got outcome) bool { return strings.Contains(got.stderr, "trimtab-second") }
	equal(w, "named while its engine runs", false, names(w.cli(0, "status")))

	w.must(second.Stop())
	w.contains(w.cli(0, "status").stderr, "ValidatingWebhookConfiguration trimtab-second refuses", "instance second is not running")

	// This user may read modules, and nothing else.
	create(w, w.client.RbacV1().Roles(w.home), &rbacv1.Role{
		ObjectMeta: named("author"),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}},
	})
	w.kubectl("", "-n", w.home, "create", "rolebinding", "author", "--role=author", "--user=author")
	w.until("the author can run engine status", func() bool { return w.command("", nil, "status", "-n", w.home, "--as=author").status == 0 })

	// This is what is left when an engine's namespace has been deleted.
	w.kubectl("", "label", "--overwrite", "validatingwebhookconfiguration", "trimtab-second", "trimtab.dev/namespace=deleted")
	equal(w, "named from another namespace", true, names(w.cli(0, "status")))
	warning := w.cli(0, "status", "-n", "deleted").stderr
	command := regexp.MustCompile(`namespace deleted; .* kubectl (.*)`).FindStringSubmatch(warning)
	if command == nil {
		t.Fatalf("no command in %q", warning)
	}
	w.kubectl("", strings.Fields(command[1])...)
	equal(w, "named after the command", false, names(w.cli(0, "status")))
}
