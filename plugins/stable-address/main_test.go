package main

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestAddressesSpreadOverTheirRange(t *testing.T) {
	prefix, seen := netip.MustParsePrefix("10.96.8.64/27"), map[netip.Addr]bool{}
	for i := range 1000 {
		address := addressOf(fmt.Sprint(i), prefix)
		if seen[address] = true; !prefix.Contains(address) {
			t.Fatalf("%s is outside %s", address, prefix)
		}
	}
	if len(seen) != 32 {
		t.Errorf("only %d addresses", len(seen))
	}
}
