package doctor

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/installation"
)

// checkEngines says which engines run, and why a deployed one does not.
func (e *checker) checkEngines(context.Context) (findings []Finding, _ error) {
	home := e.host.Namespace
	if !e.hasEngine(home) {
		findings = append(findings, e.notInstalled())
	}
	for _, r := range e.runningIn(home) {
		findings = append(findings, ok("instance %s runs in namespace %s; live replicas: %d", r.Instance, home, len(r.Replicas)))
	}
	for _, d := range e.deployedIn(home) {
		switch {
		case d.Refusal != "":
			findings = append(findings, whyRefused(d))
		case d.Ready == 0 && !e.isRunning(home, d.Instance):
			findings = append(findings, whyNotReady(d))
		}
	}
	for _, d := range e.unproven {
		if d.Home == home {
			findings = append(findings, unknown("%s looks like an engine of this namespace, but its account lacks an engine's permissions; "+
				"if it is yours, give it the roles in examples/sidecar-swap", d))
		}
	}
	return findings, nil
}

func (e *checker) notInstalled() Finding {
	homes := sets.New[string]()
	for _, d := range e.deployed {
		homes.Insert(d.Home)
	}
	for _, r := range e.running {
		homes.Insert(r.Home)
	}
	if len(homes) > 0 {
		return unknown("namespace %s has no engine; to check another, give --namespace with one of: %s",
			e.host.Namespace, strings.Join(sets.List(homes), ", "))
	}
	return ok("none is installed yet")
}

// whyRefused also finds a rollout that is stuck while an old replica runs.
func whyRefused(d installation.Deployed) Finding {
	fix := fmt.Sprintf("kubectl -n %s edit deployment %s", d.Namespace, d.Name)
	if strings.Contains(d.Refusal, "violates PodSecurity") {
		fix = allowPrivileged(d.Namespace)
	}
	return problem(fix, "the pods of %s are refused: %s", d, d.Refusal)
}

func allowPrivileged(namespace string) string {
	return fmt.Sprintf("kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged", namespace)
}

func whyNotReady(d installation.Deployed) Finding {
	const consequence = "meanwhile, any webhook rule that it has registered refuses the requests that it covers"
	kubectl := "kubectl -n " + d.Namespace
	if d.Wanted == 0 && d.Kind != "DaemonSet" {
		fix := fmt.Sprintf("%s scale %s %s --replicas=2", kubectl, strings.ToLower(d.Kind), d.Name)
		return problem(fix, "%s is scaled to zero; %s", d, consequence)
	}
	selector := quote(metav1.FormatLabelSelector(d.Selector))
	fix := fmt.Sprintf("%s describe pods -l %s   # the Events and the last state have the cause", kubectl, selector)
	return problem(fix, "%s has no ready pod; %s", d, consequence)
}

// quote makes any text one word of a shell command.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
