package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// swapAddressStrategy fails unless each Service lands where its module says.
func (s *stage) swapAddressStrategy(ctx context.Context) error {
	heading("5. Swap the strategy for Service addresses between two Services")
	if err := s.show(ctx, "kubectl", "label", "namespace", "shop", "pool=blue"); err != nil {
		return err
	}
	for _, step := range []struct{ module, service, want string }{
		{"policies/namespace-pools", "db", "10.96.8.1"},
		{"plugins/stable-address", "web", "10.96.221.1"},
	} {
		if err := errors.Join(
			s.show(ctx, "engine", "push", step.module, "--name", "address-policy"),
			s.show(ctx, "kubectl", "-n", "shop", "create", "service", "clusterip", step.service, "--tcp=80"),
		); err != nil {
			return err
		}
		service, err := s.cluster.Client.CoreV1().Services("shop").Get(ctx, step.service, metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := strings.Join(service.Spec.ClusterIPs, ", ")
		fmt.Printf("Service shop/%s has the address %s\n", step.service, got)
		if got != step.want {
			return fmt.Errorf("it should be %s", step.want)
		}
	}
	return s.show(ctx, "engine", "ips")
}
