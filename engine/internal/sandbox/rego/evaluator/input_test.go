package evaluator_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/sandbox/rego/evaluator"
	"github.com/trimtab/trimtab/internal/wire/wiretest"
	"github.com/trimtab/trimtab/sdk"
)

func TestAnInputIsWhatOPAItselfWouldRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		inputs := [][]byte{
			points.QuotaUsage().AppendInput(nil, wiretest.Random[sdk.QuotaUsageInput](random)),
			points.EndpointsSelect().AppendInput(nil, wiretest.Random[sdk.EndpointsSelectInput](random)),
			points.StorageProvision().AppendInput(nil, wiretest.Random[sdk.StorageProvisionInput](random)),
		}
		for _, input := range inputs {
			want, wantErr := ast.ValueFromReader(bytes.NewReader(input))
			got, err := evaluator.ParseInput(string(input))
			if errors.Join(err, wantErr) != nil || got.Value.Compare(want) != 0 {
				t.Fatalf("read %s as %v, %v; want %v, %v", input, got, err, want, wantErr)
			}
		}
	}
}
