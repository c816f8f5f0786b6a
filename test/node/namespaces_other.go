//go:build !linux

package node

import (
	"context"
	"errors"
)

// Only Linux has namespaces. checkMachine tells the user so before either function is called.

func runInNamespaces(context.Context, ...string) (int, error) { return 0, errors.ErrUnsupported }

func runInit() (int, error) { return 0, errors.ErrUnsupported }
