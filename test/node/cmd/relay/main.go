// Command relay is a CSI driver's container in tests. It forwards each connection at --endpoint to the
// TCP address in $RELAY_TO. The driver there runs in the test's process, so its volumes outlive the pod.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

func main() {
	endpoint := flag.String("endpoint", "", "the socket to listen on, as unix:///PATH")
	flag.Parse()
	fmt.Fprintln(os.Stderr, "relay:", serve(*endpoint, os.Getenv("RELAY_TO")))
	os.Exit(1)
}

func serve(endpoint, target string) error {
	path, ok := strings.CutPrefix(endpoint, "unix://")
	if !ok || target == "" {
		return errors.New("usage: RELAY_TO=HOST:PORT relay --endpoint=unix:///PATH")
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go forward(client, target)
	}
}

// forward returns when either side has closed its connection.
func forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		fmt.Fprintln(os.Stderr, "relay:", err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // the test sees a broken connection for itself
	}()
	_, _ = io.Copy(client, server)
}
