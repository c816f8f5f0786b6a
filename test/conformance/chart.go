package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/node"
)

// values.yaml repeats the port and the folder.
const (
	imageTag    = "conformance"
	namespace   = "trimtab"
	metricsPort = "19080"
	volumesDir  = "/var/lib/trimtab-volumes"
)

// installChart installs the image that is in dir, and gives the cluster a default StorageClass.
// With stock set, the engine only provisions volumes, since no stock controller does that.
func installChart(ctx context.Context, cluster *node.Cluster, dir string, stock bool) error {
	archive := fmt.Sprintf("trimtab-%s-linux-%s.oci.tar", imageTag, runtime.GOARCH)
	if err := cluster.LoadImage(ctx, filepath.Join(dir, archive)); err != nil {
		return err
	}
	// The engine does not run as root.
	if err := errors.Join(os.Mkdir(volumesDir, 0o755), os.Chmod(volumesDir, 0o777)); err != nil {
		return err
	}

	var replace []string
	for _, a := range areas() {
		if !stock || len(a.stock) == 0 {
			replace = append(replace, a.controller)
		}
	}
	_, err := cluster.Helm(ctx, "install", "trimtab", "deploy/chart", "--namespace="+namespace, "--create-namespace", "--wait", "--timeout=3m",
		"--values=test/conformance/values.yaml", "--set=image.tag="+imageTag, "--set=settings.cluster-cidr="+node.PodRange,
		"--set=replace={"+strings.Join(replace, ",")+"}")
	if err != nil {
		return err
	}

	_, err = cluster.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "hostpath",
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner: "trimtab.dev/hostpath",
	}, metav1.CreateOptions{})
	return err
}
