package doctor

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/installation"
)

// checkEngines says which engines run, and why a deployed one does not.
func (e *exam) checkEngines(context.Context) (findings []Finding, _ error) {
	home := e.host.Namespace
	if !e.hasEngine(home) {
		return []Finding{e.notInstalled()}, nil
	}
	for _, r := range e.runningIn(home) {
		findings = append(findings, ok("instance %s runs in namespace %s; live replicas: %d", r.Instance, home, len(r.Replicas)))
	}
	for _, d := range e.deployedIn(home) {
		if d.Deployment.Status.ReadyReplicas == 0 && !e.isRunning(home, d.Instance) {
			findings = append(findings, whyNotReady(d))
		}
	}
	return findings, nil
}

func (e *exam) notInstalled() Finding {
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

func whyNotReady(d installation.Deployed) Finding {
	deployment := d.Deployment
	kubectl := "kubectl -n " + deployment.Namespace
	name := deployment.Namespace + "/" + deployment.Name
	if *deployment.Spec.Replicas == 0 {
		return problem(fmt.Sprintf("%s scale deployment %s --replicas=2", kubectl, deployment.Name), "Deployment %s is scaled to zero", name)
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type != appsv1.DeploymentReplicaFailure {
			continue
		}
		fix := fmt.Sprintf("%s edit deployment %s", kubectl, deployment.Name)
		if strings.Contains(condition.Message, "violates PodSecurity") {
			fix = fmt.Sprintf("kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged", deployment.Namespace)
		}
		return problem(fix, "the pods of Deployment %s are refused: %s", name, condition.Message)
	}
	selector := metav1.FormatLabelSelector(deployment.Spec.Selector)
	return problem(fmt.Sprintf("%s describe pods -l %s   # the Events and the last state have the cause", kubectl, quote(selector)),
		"Deployment %s has no ready pod", name)
}

// quote makes any text one word of a shell command.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
