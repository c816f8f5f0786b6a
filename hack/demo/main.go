// Command demo runs the engine on a real control plane on 127.0.0.1, and swaps a
// provisioner's behaviour while it runs. With -playground it stays up instead.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	engine := flag.String("engine", "bin/engine", "the engine's binary")
	playground := flag.Bool("playground", false, "keep the cluster up until interrupted")
	flag.Parse()
	if err := run(*engine, *playground); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(engine string, playground bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s, err := setUp(ctx, engine)
	if err != nil {
		return err
	}
	defer s.tearDown()
	if playground {
		return s.stayUp(ctx)
	}
	return s.tour(ctx)
}
