// Package wasmtest assembles small Wasm modules for tests, so that no binary is
// committed and no outside tool is needed.
package wasmtest

import (
	"encoding/binary"
	"strings"
)

// Module lists a module's parts. Those that are strings are already encoded.
type Module struct {
	Types   []string
	Imports []Import
	Funcs   []Func
	Tables  []string
	// Pages is the size of the memory, which is exported as "memory".
	Pages    int
	Globals  []string
	Start    *int
	Elements []string
	Data     []string
}

// Import is a function.
type Import struct {
	Module, Name string
	Type         int
}

// Func is exported under its name, which is in the name section too.
type Func struct {
	Name string
	Type int
	// Locals has one value type for each.
	Locals string
	// Body has no final End.
	Body string
}

// Binary encodes the module.
func (m Module) Binary() []byte {
	var imports, types, bodies, names []string
	exports := []string{Sized("memory") + "\x02\x00"}
	for _, i := range m.Imports {
		imports = append(imports, Sized(i.Module)+Sized(i.Name)+"\x00"+U(i.Type))
	}
	for i, f := range m.Funcs {
		var locals []string
		for _, t := range []byte(f.Locals) {
			locals = append(locals, string([]byte{1, t}))
		}
		index := U(len(m.Imports) + i)
		types = append(types, U(f.Type))
		bodies = append(bodies, Sized(Vector(locals...)+f.Body+End))
		exports = append(exports, Sized(f.Name)+"\x00"+index)
		names = append(names, index+Sized(f.Name))
	}
	out := "\x00asm\x01\x00\x00\x00" + section(1, m.Types) + section(2, imports) + section(3, types) + section(4, m.Tables) +
		section(5, []string{"\x00" + U(m.Pages)}) + section(6, m.Globals) + section(7, exports)
	if m.Start != nil {
		out += "\x08" + Sized(U(*m.Start))
	}
	out += section(9, m.Elements) + "\x0c" + Sized(U(len(m.Data))) + section(10, bodies) + section(11, m.Data)
	return []byte(out + "\x00" + Sized(Sized("name")+section(1, names)))
}

func section(id int, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return U(id) + Sized(Vector(items...))
}

// U encodes an index or a count.
func U(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func signed(n int64) string {
	var out []byte
	for ; n < -64 || n > 63; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return string(append(out, byte(n)&0x7f))
}

// Sized puts its length before s.
func Sized(s string) string { return U(len(s)) + s }

// Vector puts their number before the items.
func Vector(items ...string) string { return U(len(items)) + strings.Join(items, "") }

// Type encodes a function type from two runs of value types.
func Type(params, results string) string { return "\x60" + Sized(params) + Sized(results) }

// DataAt is a data segment that is in memory from the start.
func DataAt(address int, content string) string {
	return "\x00" + Const(address) + End + Sized(content)
}
