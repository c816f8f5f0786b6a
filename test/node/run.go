package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/trimtab/trimtab/test/controlplane"
)

// The program runs three times, and envStage tells it which run it is.
const (
	envStage    = "TRIMTAB_NODE_STAGE"
	stageInit   = "init"   // process 1 of the new namespaces
	stageInside = "inside" // its child, which does the caller's work

	envDir = "TRIMTAB_NODE_DIR"
)

// Run is the whole of a main or a TestMain, and returns its exit code.
//
// It checks the machine, fetches Kubernetes' programs, and calls prepare. Then it runs this program again, with the same
// arguments, in new network, mount, PID, UTS and IPC namespaces. In that copy, Run calls inside.
// Every process in the namespaces ends when inside returns, or when the first copy ends in any way.
//
// The namespaces have no link out, so prepare must do all downloads and builds. It may be nil.
// Both functions get the same folder, which Run removes afterwards. /run, /var/lib and /var/log start empty inside.
func Run(prepare func(ctx context.Context, dir string) error, inside func(dir string) int) int {
	var code int
	var err error
	switch os.Getenv(envStage) {
	case stageInside:
		return inside(os.Getenv(envDir))
	case stageInit:
		code, err = runInit()
	default:
		code, err = runOutside(prepare)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "real node:", err)
		return 1
	}
	return code
}

func runOutside(prepare func(ctx context.Context, dir string) error) (int, error) {
	if err := checkMachine(); err != nil {
		return 0, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	if err := fetchPrograms(ctx); err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "trimtab-node-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if prepare != nil {
		if err := prepare(ctx, dir); err != nil {
			return 0, err
		}
	}

	// With TMPDIR in dir, a run that is interrupted leaves no files.
	code, err := runInNamespaces(ctx, envStage+"="+stageInit, envDir+"="+dir, "TMPDIR="+dir)
	if ctx.Err() != nil {
		return 0, errors.New("interrupted")
	}
	return code, err
}

func fetchPrograms(ctx context.Context) error {
	names := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "helm"}
	for _, name := range names {
		if _, err := controlplane.Binary(ctx, name, os.Stderr); err != nil {
			return err
		}
	}
	return nil
}
