package decision

import (
	"context"
	"iter"
	"time"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// TestsWithin is Tests with another limit, for the tests in package decision_test.
func (m *Module) TestsWithin(ctx context.Context, src *artifact.Source, limit time.Duration) (iter.Seq[TestResult], error) {
	return m.testsWithin(ctx, src, limit)
}
