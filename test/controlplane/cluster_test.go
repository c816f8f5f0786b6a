package controlplane_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab/trimtab/test/controlplane"
)

const volumeAndClaim = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: hand-made}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: example.com, volumeHandle: one}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`

const nodeAndPod = `
apiVersion: v1
kind: Node
metadata: {name: only}
status:
  allocatable: {pods: "1"}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: web, image: web}]
`

const dualStackService = `
apiVersion: v1
kind: Service
metadata: {name: both}
spec:
  ipFamilyPolicy: RequireDualStack
  ports: [{port: 80}]
`

func TestCluster(t *testing.T) {
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{
		Progress:      t.Output(),
		Controllers:   []string{"persistentvolume-binder"},
		Scheduler:     true,
		APIServerArgs: []string{"--service-cluster-ip-range=10.1.0.0/24,fd00::/112"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	core := cluster.Client.CoreV1()
	kubectl := func(t *testing.T, stdin string, args ...string) string {
		t.Helper()
		out, err := cluster.Kubectl(t.Context(), stdin, args...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	t.Log(kubectl(t, "", "version"))

	t.Run("the controller manager binds a claim to a hand-made volume", func(t *testing.T) {
		kubectl(t, volumeAndClaim, "create", "-f", "-")
		eventually(t, "the claim is bound", func(ctx context.Context) (bool, error) {
			claim, err := core.PersistentVolumeClaims("default").Get(ctx, "data", metav1.GetOptions{})
			return err == nil && claim.Status.Phase == corev1.ClaimBound && claim.Spec.VolumeName == "hand-made", err
		})
	})

	t.Run("a pod needs no service account and is scheduled", func(t *testing.T) {
		kubectl(t, nodeAndPod, "create", "-f", "-")
		eventually(t, "the pod has a node", func(ctx context.Context) (bool, error) {
			pod, err := core.Pods("default").Get(ctx, "web", metav1.GetOptions{})
			return err == nil && pod.Spec.NodeName == "only", err
		})
	})

	t.Run("the caller's flags replace the harness's", func(t *testing.T) {
		got := kubectl(t, dualStackService, "create", "-f", "-", "-o", "jsonpath={.spec.clusterIPs}")
		if !strings.Contains(got, `"10.1.0.`) || !strings.Contains(got, `"fd00::`) {
			t.Errorf("cluster IPs are %s, want one from each range", got)
		}
	})

	t.Run("a service account may do only what RBAC grants", func(t *testing.T) {
		kubectl(t, "", "create", "serviceaccount", "reader")
		kubectl(t, "", "create", "role", "reader", "--verb=list", "--resource=pods")
		kubectl(t, "", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount=default:reader")
		kubeconfig, err := cluster.KubeconfigFor(t.Context(), "default", "reader")
		if err != nil {
			t.Fatal(err)
		}
		eventually(t, "it can list pods", func(ctx context.Context) (bool, error) {
			_, err := cluster.Kubectl(ctx, "", "--kubeconfig", kubeconfig, "get", "pods")
			return err == nil, nil
		})
		_, err = cluster.Kubectl(t.Context(), "", "--kubeconfig", kubeconfig, "get", "secrets")
		wantError(t, err, "Forbidden")
	})

	t.Run("a second controller manager runs beside the first", func(t *testing.T) {
		manager, err := cluster.StartControllerManager(t.Context(), []string{"serviceaccount"})
		if err != nil {
			t.Fatal(err)
		}
		defer manager.Kill()
		eventually(t, "the default account exists", func(ctx context.Context) (bool, error) {
			_, err := core.ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
			return err == nil, nil
		})
	})

	t.Run("a server that cannot start is reported with its log", func(t *testing.T) {
		_, err := cluster.StartControllerManager(t.Context(), []string{"no-such-thing"})
		wantError(t, err, "no-such-thing")
	})

	t.Run("objects and clients outlive a restart of the API server", func(t *testing.T) {
		kubectl(t, "", "create", "configmap", "kept")
		if err := cluster.RestartAPIServer(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := core.ConfigMaps("default").Get(t.Context(), "kept", metav1.GetOptions{}); err != nil {
			t.Error(err)
		}
	})

	t.Run("stopping leaves nothing behind", func(t *testing.T) {
		cluster.Stop()
		if _, err := cluster.Client.Discovery().ServerVersion(); err == nil {
			t.Error("the API server still answers")
		}
		if _, err := os.Stat(cluster.Dir); !os.IsNotExist(err) {
			t.Errorf("%s is still there: %v", cluster.Dir, err)
		}
	})
}

func eventually(t *testing.T, what string, condition wait.ConditionWithContextFunc) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, condition); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
