package points

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/internal/wire"
	"github.com/trimtab/trimtab/internal/wire/wiretest"
	"github.com/trimtab/trimtab/sdk"
)

// testedPoint is what the tests need of a point, whatever its types.
type testedPoint struct {
	check  func(*testing.T)
	codecs []codec
}

func tested[In, Out any](c *decision.Contract[In, Out]) testedPoint {
	return testedPoint{
		check:  checker(c),
		codecs: []codec{codecOf(c.ReadInput, c.AppendInput), codecOf(c.ReadAnswer, c.AppendAnswer)},
	}
}

func TestCodecsAgreeWithEncodingJSON(t *testing.T) {
	for _, point := range everyPoint() {
		point.check(t)
	}
}

func checker[In, Out any](c *decision.Contract[In, Out]) func(*testing.T) {
	return func(t *testing.T) {
		wiretest.CheckReader(t, c.ReadInput)
		wiretest.CheckWriter(t, c.AppendInput)
		wiretest.CheckReader(t, c.ReadAnswer)
		wiretest.CheckWriter(t, c.AppendAnswer)

		random := rand.New(rand.NewPCG(1, 2))
		var zeroOut Out
		for range 200 {
			answer := c.Merge(zeroOut, wiretest.Random[Out](random))
			if !reflect.DeepEqual(c.Merge(zeroOut, answer), answer) || !reflect.DeepEqual(c.Merge(answer, zeroOut), answer) {
				t.Fatalf("%s: merging with an empty answer changes %s", c.Point, c.AppendAnswer(nil, answer))
			}
		}
	}
}

func TestInputsHoldNoNull(t *testing.T) {
	r := wire.NewReader(string(StorageProvision().AppendInput(nil, sdk.StorageProvisionInput{})), wire.Strict)
	if in := StorageProvision().ReadInput(r); in.Zones == nil || in.Claim.Labels == nil || in.Node != nil || r.End() != nil {
		t.Errorf("got %+v, %v", in, r.End())
	}
}

func TestMerge(t *testing.T) {
	type answer = sdk.StorageProvisionAnswer
	first := func() answer {
		return answer{
			RemoveParameters: []string{"a", "b"}, Parameters: map[string]string{"x": "first"},
			CapacityBytes: new(int64(0)), MountOptions: []string{},
		}
	}
	later := func() answer {
		return answer{
			RemoveParameters: []string{"b", "c"}, Parameters: map[string]string{"x": "later", "y": "later"},
			CapacityBytes: new(int64(5)), MountOptions: []string{"ro"}, Zones: []string{"z"},
		}
	}
	want := answer{
		RemoveParameters: []string{"a", "b", "c"}, Parameters: map[string]string{"x": "first", "y": "later"},
		CapacityBytes: new(int64(0)), MountOptions: []string{}, Zones: []string{"z"},
	}
	a, b := first(), later()
	if diff := cmp.Diff([]answer{want, first(), later()}, []answer{StorageProvision().Merge(a, b), a, b}); diff != "" {
		t.Errorf("the merged answer, and then its two parts, which must not change:\n%s", diff)
	}
}
