package controlplane

import (
	"errors"
	"fmt"
	"net"
)

var errPortTaken = errors.New("its port is taken")

// FreePort returns a TCP port that was free on 127.0.0.1 a moment ago. Nothing
// reserves it, so another process may still get there first.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// onFreePort calls start with another port each time it loses the race for one.
func onFreePort(start func(port int) error) error {
	return retryTakenPort(func() error {
		port, err := FreePort()
		if err != nil {
			return err
		}
		return start(port)
	})
}

func retryTakenPort(start func() error) error {
	for attempt := 1; ; attempt++ {
		if err := start(); !errors.Is(err, errPortTaken) || attempt == 5 {
			return err
		}
	}
}

func loopbackURL(scheme string, port int) string {
	return fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
}
