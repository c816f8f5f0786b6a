package policy_test

import (
	"testing"

	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
)

// BenchmarkDecide times all that a controller waits for: encoding the input, the
// call with its limits, and checking and merging the answer.
func BenchmarkDecide(b *testing.B) {
	for _, module := range []struct{ name, dir string }{
		{"go/small", "testdata/small-go"},
		{"go/volume-sizing", checkout + "plugins/volume-sizing"},
		{"go/aws-ebs", checkout + "plugins/aws-ebs"},
		{"rego/small", "testdata/small-rego"},
		{"rego/storage-tiers", checkout + "policies/storage-tiers"},
		{"rego/claim-tuning", checkout + "policies/claim-tuning"},
		{"rego/aws-ebs", checkout + "policies/aws-ebs"},
	} {
		b.Run(module.name, func(b *testing.B) {
			loader := newLoader(b, policy.DefaultTimeout)
			c, in := newChain(b, unobserved), goldClaim()
			c.Swap("m", load(b, loader, "m", readFolder(b, module.dir)))
			b.ReportAllocs()
			for b.Loop() {
				if d, err := c.ask(b, in); err != nil || len(d.By) != 1 || d.Denial != "" {
					b.Fatalf("got %+v, %v", d, err)
				}
			}
			b.ReportMetric(float64(len(points.StorageProvision().AppendInput(nil, *in))), "input-B")
		})
	}
}
