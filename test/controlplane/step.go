package controlplane

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

// runStep runs a slow command, and prints a progress line every 20 seconds. Its output is shown only if it fails.
func runStep(cmd *exec.Cmd, what string, progress io.Writer) error {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.WaitDelay = time.Second // when it is cancelled, its children may still hold the pipe

	fmt.Fprintln(progress, what)
	began := time.Now()
	exited, err := startChild(cmd)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(20 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			fmt.Fprintf(progress, "  still at it after %s\n", time.Since(began).Round(time.Second))
		case err := <-exited:
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", cmd, err, tail(output.String()))
			}
			fmt.Fprintf(progress, "  done in %s\n", time.Since(began).Round(time.Second))
			return nil
		}
	}
}

// tail returns as much of the end of a log as fits in an error.
func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "\n")
}
