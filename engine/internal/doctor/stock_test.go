package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestAManagersFlagsSayWhatItRuns(t *testing.T) {
	stock := kube.Stock{{Name: "cronjob-controller", Alias: "cronjob"}, {Name: "node-ipam-controller", Alias: "nodeipam"}}
	for args, want := range map[string]string{
		"--v=2 --leader-elect":                                                   "--controllers=*,-cronjob-controller",
		"--controllers=*,ttl --allocate-node-cidrs=true":                         "--controllers=*,ttl,-cronjob-controller,-node-ipam-controller",
		"--controllers *,-cronjob --allocate-node-cidrs":                         "--controllers=*,-cronjob,-node-ipam-controller",
		"--controllers=cronjob,-cronjob-controller":                              "--controllers=-cronjob-controller",
		"--controllers=*,-cronjob-controller":                                    "",
		"--controllers=* --controllers=-cronjob,-nodeipam --allocate-node-cidrs": "",
		"--controllers=job-controller --allocate-node-cidrs":                     "",
	} {
		command := append([]string{"kube-controller-manager"}, strings.Fields(args)...)
		got := checkManager(newManager(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Command: command}}}}), stock)
		if _, flag, _ := strings.Cut(got.Fix, "# set "); flag != want || (got.Outcome == OK) != (want == "") {
			t.Errorf("%s: got %+v; want %q", args, got, want)
		}
	}
}
