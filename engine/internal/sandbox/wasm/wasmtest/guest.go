package wasmtest

import "cmp"

// Guest is a module that speaks ABI 1. Its zero value abstains at storage.provision.
type Guest struct {
	Description string
	// Answer is returned once Decide has run.
	Answer string
	// Decide is code that leaves the stack empty. It has one free i32, local 2.
	Decide string
	// Helper is the body of function HelperIndex, which takes one i32.
	Helper string
}

// The indices in a Guest.
const (
	// WriteIndex is WASI's fd_write.
	WriteIndex = iota
	DescribeIndex
	AllocIndex
	ConfigureIndex
	DecideIndex
	HelperIndex
	// SpareIndex is a function with no parameters and no code.
	SpareIndex
)

// Module returns the guest, for a test to alter or encode. It has one table and one i32 global.
func (g Guest) Module() Module {
	const answerAt, argumentAt = 1 << 10, 16 << 10
	description := cmp.Or(g.Description, `{"abi":1,"point":"storage.provision"}`)
	answer := cmp.Or(g.Answer, "null")
	return Module{
		Types:   []string{Type(I32+I32+I32+I32, I32), Type("", I64), Type(I32, I32), Type(I32+I32, I64), Type(I32, ""), Type("", "")},
		Imports: []Import{{Module: "wasi_snapshot_preview1", Name: "fd_write"}},
		Funcs: []Func{
			{Name: "trimtab_describe", Type: 1, Body: Buffer(0, len(description))},
			{Name: "trimtab_alloc", Type: 2, Body: Const(argumentAt)},
			{Name: "trimtab_configure", Type: 3, Body: Buffer(0, 0)},
			{Name: "trimtab_decide", Type: 3, Locals: I32, Body: g.Decide + Buffer(answerAt, len(answer))},
			{Name: "helper", Type: 4, Body: g.Helper},
			{Name: "spare", Type: 5},
		},
		Tables:  []string{Table(1)},
		Pages:   1,
		Globals: []string{Variable(0)},
		Data:    []string{DataAt(0, description), DataAt(answerAt, answer)},
	}
}

// Binary encodes the guest.
func (g Guest) Binary() []byte { return g.Module().Binary() }
