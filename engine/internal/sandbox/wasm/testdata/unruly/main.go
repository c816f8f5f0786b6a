// A guest that misbehaves in the way that the claim's name says.
package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/trimtab/trimtab/sdk"
)

func init() { sdk.HandleStorageProvision(decide) }

func main() {}

type settings struct{ later sdk.Value }

func (s *settings) Configure(v sdk.Value) error {
	v.Only("later")
	s.later = v.Get("later")
	return nil
}

var (
	calls int
	hoard [][]byte
)

func decide(in *sdk.StorageProvisionInput, s *settings) (*sdk.StorageProvisionAnswer, error) {
	calls++
	var report any
	switch in.Claim.Name {
	case "count":
		report = calls
	case "print":
		fmt.Println("to stdout")
		fmt.Fprintln(os.Stderr, "to stderr")
	case "error":
		return nil, errors.New("no \"luck\"")
	case "setting":
		report = s.later.Int(0)
	case "world":
		_, err := os.ReadDir(".")
		report = fmt.Sprint("files:", err == nil, " environment:", len(os.Environ()), " year:", time.Now().Year())
	case "nap":
		time.Sleep(1000 * time.Hour)
	case "panic":
		panic("out of ideas")
	case "exit":
		os.Exit(0)
	case "deadlock":
		select {}
	case "loop":
		for {
		}
	case "sleep":
		for {
			time.Sleep(time.Hour)
		}
	case "branch":
		report = branch(100)
	case "recurse":
		report = branch(-1)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	}
	return &sdk.StorageProvisionAnswer{Reason: fmt.Sprint(report)}, nil
}

func branch(depth int) int {
	if depth == 0 {
		return 1
	}
	return branch(depth-1) + branch(depth-1)
}
