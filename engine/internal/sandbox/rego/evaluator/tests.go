package evaluator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/trimtab/trimtab/engine/internal/truncate"
)

// maxTestOutput bounds what a failure quotes of a test's prints.
const maxTestOutput = 2 << 10

// IsTestFile reports whether a file holds tests in Rego, as it would for opa test.
func IsTestFile(name string) bool { return strings.HasSuffix(name, "_test.rego") }

// TestResult is the outcome of one test rule.
type TestResult struct {
	// Place is FILE:LINE.
	Place, Name string
	Took        time.Duration
	// Failure is empty if the test passed.
	Failure  string
	TimedOut bool
}

// Test runs the rules named test_* in the _test.rego files, and returns their results in the files' order.
func (in Inspection) Test(ctx context.Context) ([]TestResult, error) { return in.test(ctx, nil) }

func (in Inspection) test(ctx context.Context, coverage topdown.QueryTracer) ([]TestResult, error) {
	caps := capabilities()
	modules, err := parseAll(in.Files, caps)
	if err != nil {
		return nil, err
	}
	store, err := storeOf(in.Settings)
	if err != nil {
		return nil, err
	}
	txn, err := store.NewTransaction(ctx)
	if err != nil {
		return nil, err
	}
	defer store.Abort(ctx, txn)

	// OPA's runner adds calls of this built-in, to tell a table's cases apart.
	caps.Builtins = append(caps.Builtins, ast.InternalTestCase)
	// A test may give any data a value, by with. So unknown data is no mistake here.
	var unknownData error
	compiler := newCompiler(caps, isTest, &unknownData)
	runner := tester.NewRunner().SetCompiler(compiler).SetStore(store).SetModules(modules).SetParallel(1).SetTimeout(in.Timeout).
		RaiseBuiltinErrors(true).CapturePrintOutput(true)
	if coverage != nil {
		runner.SetCoverageQueryTracer(coverage)
	}
	ran, err := runner.RunTests(ctx, txn)
	if compiler.Failed() {
		return nil, cmp.Or(explain(compiler.Errors, compiler), err)
	}
	if err != nil {
		return nil, err
	}

	var all []*tester.Result
	for result := range ran {
		if !result.Skip {
			all = append(all, result)
		}
	}
	slices.SortFunc(all, func(a, b *tester.Result) int { return a.Location.Compare(b.Location) })
	results := make([]TestResult, len(all))
	for i, r := range all {
		results[i] = TestResult{
			Place:    place(r.Location),
			Name:     r.Name,
			Took:     r.Duration,
			Failure:  failureOf(r),
			TimedOut: topdown.IsCancel(r.Error),
		}
	}
	return results, nil
}

func isTest(rule *ast.Rule) bool {
	hasTestPrefix := func(part *ast.Term) bool {
		return strings.HasPrefix(cmp.Or(text(part), part.String()), tester.TestPrefix)
	}
	return IsTestFile(rule.Location.File) && slices.ContainsFunc(rule.Head.Ref(), hasTestPrefix)
}

func failureOf(result *tester.Result) string {
	if result.Pass() {
		return ""
	}
	failure := "it is false or undefined"
	var cases []string
	for path, sub := range result.SubResults.Iter {
		if sub.Fail && len(sub.SubResults) == 0 {
			cases = append(cases, strings.Join(path, "/"))
		}
	}
	if cases != nil {
		failure += " for " + strings.Join(slices.Sorted(slices.Values(cases)), ", ")
	}
	if fault, ok := errors.AsType[*topdown.Error](result.Error); ok && fault.Location != nil {
		failure = fmt.Sprintf("%s: %s", place(fault.Location), fault.Message)
	} else if result.Error != nil {
		failure = result.Error.Error()
	}
	if printed := strings.TrimSpace(string(result.Output)); printed != "" {
		failure += "; it printed:\n" + truncate.Text(printed, maxTestOutput)
	}
	return failure
}
