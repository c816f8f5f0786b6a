package main

import "testing"

func TestRustNames(t *testing.T) {
	for name, want := range map[string]string{
		"uid": "uid", "fsType": "fs_type", "serviceCIDRs": "service_cidrs", "podIPsByZone": "pod_ips_by_zone",
		"hostIPFamily": "host_ip_family", "podIPv6": "pod_ipv6", "ipv4Only": "ipv4_only",
		"type": "r#type", "self": "self_",
	} {
		if got := rustName(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
