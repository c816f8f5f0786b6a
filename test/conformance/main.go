// Command conformance runs Kubernetes' own end-to-end tests on a real node,
// with the engine in place of every stock controller that it can replace.
// docs/conformance.md has the method. Run it from the top of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/node"
)

type options struct {
	focus *regexp.Regexp
	stock bool
	out   string // absolute
}

func main() {
	opts, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	}
	os.Exit(node.Run(prepare, func(dir string) int {
		if err := run(context.Background(), opts, dir); err != nil {
			fmt.Fprintf(os.Stderr, "conformance: %v\nThe logs are in %s.\n", err, opts.out)
			return 1
		}
		return 0
	}))
}

func parseFlags() (opts options, err error) {
	focus := flag.String("focus", "", "run only the tests whose names match this regular expression")
	flag.BoolVar(&opts.stock, "stock", false, "test the stock controllers instead, to see whether a failure is the engine's")
	out := flag.String("out", "bin/conformance", "the folder for logs and reports")
	flag.Parse()
	if opts.focus, err = regexp.Compile(*focus); err != nil {
		return options{}, fmt.Errorf("FOCUS: %w", err)
	}
	opts.out, err = filepath.Abs(*out)
	return opts, err
}

// prepare does everything that needs the network.
func prepare(ctx context.Context, dir string) error {
	if _, err := networkClients(ctx); err != nil {
		return err
	}
	for _, name := range []string{"e2e.test", "agnhost", "ginkgo", "coredns"} {
		if _, err := controlplane.Binary(ctx, name, os.Stderr); err != nil {
			return err
		}
	}
	build := exec.CommandContext(ctx, "make", "--no-print-directory", "image", "VERSION="+imageTag, "ARCH=", "DIST="+dir)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("make image: %w", err)
	}
	return nil
}

func run(ctx context.Context, opts options, dir string) error {
	if err := os.MkdirAll(opts.out, 0o755); err != nil {
		return err
	}
	suite, err := findSuite(ctx)
	if err != nil {
		return err
	}
	selected, err := selectTests(ctx, suite, opts.focus)
	if err != nil {
		return err
	}

	cluster, err := startCluster(ctx, opts.stock)
	if err != nil {
		return err
	}
	defer saveLogs(cluster, opts.out)
	if err := buildTestImages(ctx, cluster, suite); err != nil {
		return err
	}
	if err := installChart(ctx, cluster, dir, opts.stock); err != nil {
		return err
	}
	if !opts.stock {
		if err := awaitEngineAtWork(ctx, cluster); err != nil {
			return err
		}
	}

	fmt.Printf("running %d tests; their output goes to %s\n", len(selected.run), filepath.Join(opts.out, suiteLog))
	results, err := suite.run(ctx, cluster, selected.run, opts.out)
	err = errors.Join(err, report(os.Stdout, selected, results))
	if !opts.stock {
		err = errors.Join(err, checkEngineAtWork(ctx, cluster))
	}
	return err
}

func selectTests(ctx context.Context, suite suite, focus *regexp.Regexp) (selection, error) {
	names, err := suite.listTests(ctx)
	if err != nil {
		return selection{}, err
	}
	page, err := os.ReadFile(leftOutPage)
	if err != nil {
		return selection{}, err
	}
	leftOut, err := parseLeftOut(string(page))
	if err != nil {
		return selection{}, err
	}
	return newSelection(areas(), names, leftOut, focus)
}
