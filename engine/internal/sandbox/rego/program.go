package rego

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/print"
	"k8s.io/utils/lru"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

type program struct {
	*Code
	hooks guest.Hooks
	memo  memo
	store storage.Store
	// txn is one read transaction for the program's life: the store never changes.
	txn storage.Transaction
}

// Configure implements guest.Code.
func (c *Code) Configure(ctx context.Context, settings string, hooks guest.Hooks) (guest.Program, error) {
	value, err := ast.ValueFromReader(strings.NewReader(settings))
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	store := inmem.NewFromASTObject(ast.NewObject(ast.Item(ast.StringTerm("settings"), ast.NewTerm(value))))
	txn, err := store.NewTransaction(ctx)
	if err != nil {
		return nil, err
	}
	return &program{Code: c, hooks: hooks, memo: memo{c.reads, lru.New(memoEntries)}, store: store, txn: txn}, nil
}

func (p *program) Close() { p.store.Abort(context.Background(), p.txn) }

// Print implements print.Hook.
func (p *program) Print(c print.Context, text string) error {
	p.hooks.Print(place(c.Location) + ": " + text)
	return nil
}

func (p *program) Decide(ctx context.Context, in guest.Input) (string, error) {
	input := in.Term()
	return p.memo.getOrEvaluate(input, func() (string, error) { return p.evaluate(ctx, input) })
}

func (p *program) evaluate(ctx context.Context, input *ast.Term) (_ string, err error) {
	// Tenants' text reaches OPA's built-ins, so a fault in one must not end the process.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%s: OPA panicked: %v", p.file, fault)
		}
	}()
	m, returned := &meter{}, make(chan struct{})
	timer := time.AfterFunc(p.timeout, func() { p.stop(m, returned) })
	defer timer.Stop()
	defer close(returned)

	var answer *ast.Term
	err = topdown.NewQuery(p.query).
		WithCompiler(p.compiler).WithStore(p.store).WithTransaction(p.txn).
		WithBuiltins(p.builtins).WithStrictBuiltinErrors(true).
		WithMetrics(metrics.NoOp()).WithPrintHook(p).WithCancel(m).WithInput(input).
		Iter(ctx, func(result topdown.QueryResult) error {
			answer = result[resultVar]
			return nil
		})
	if err != nil {
		return "", p.explain(err, m)
	}
	if answer == nil {
		return "null", nil
	}
	out := answerWriter{json: make([]byte, 0, 256), room: guest.MaxAnswer}
	out.write(answer)
	if out.full() {
		return "", fmt.Errorf("%s: %w", p.file, guest.ErrAnswerTooLarge)
	}
	return string(out.json), nil
}

// stop cancels an evaluation, and reports it if that does not end it.
func (p *program) stop(m *meter, returned <-chan struct{}) {
	m.Cancel()
	select {
	case <-returned:
	case <-time.After(p.timeout):
		defer p.hooks.Stuck()()
		<-returned
	}
}

func (p *program) explain(err error, m *meter) error {
	if m.Cancelled() {
		return fmt.Errorf("%s: %w", p.file, guest.Timeout(p.timeout))
	}
	if failure, ok := errors.AsType[*topdown.Error](err); ok && failure.Location != nil {
		return fmt.Errorf("%s: %s", place(failure.Location), failure.Message)
	}
	return fmt.Errorf("%s: %w", p.file, err)
}
