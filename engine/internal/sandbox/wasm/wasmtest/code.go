package wasmtest

// Value types, and the type of a block with no result.
const (
	I32       = "\x7f"
	I64       = "\x7e"
	V128      = "\x7b"
	Funcref   = "\x70"
	Externref = "\x6f"
	Void      = "\x40"
)

// Instructions. Block, Loop and If are followed by a type.
const (
	Unreachable = "\x00"
	Block       = "\x02"
	Loop        = "\x03"
	If          = "\x04"
	Else        = "\x05"
	End         = "\x0b"
	Return      = "\x0f"
	Drop        = "\x1a"
	MemoryGrow  = "\x40\x00"
	Eqz         = "\x45"
	Eq          = "\x46"
	Add         = "\x6a"
	Sub         = "\x6b"
	Mul         = "\x6c"
	And         = "\x71"
	Xor         = "\x73"
	Load        = "\x28\x02\x00"
	Store       = "\x36\x02\x00"
	NullFunc    = "\xd0\x70"
	IsNull      = "\xd1"
	MemoryCopy  = "\xfc\x0a\x00\x00"
	MemoryFill  = "\xfc\x0b\x00"
	TableGrow   = "\xfc\x0f\x00"
	TableFill   = "\xfc\x11\x00"
)

func Const(n int) string              { return "\x41" + signed(int64(int32(n))) }
func Const64(n int64) string          { return "\x42" + signed(n) }
func Br(label int) string             { return "\x0c" + U(label) }
func BrIf(label int) string           { return "\x0d" + U(label) }
func Call(function int) string        { return "\x10" + U(function) }
func CallIndirect(typ int) string     { return "\x11" + U(typ) + "\x00" }
func Get(local int) string            { return "\x20" + U(local) }
func Set(local int) string            { return "\x21" + U(local) }
func Tee(local int) string            { return "\x22" + U(local) }
func GlobalGet(global int) string     { return "\x23" + U(global) }
func GlobalSet(global int) string     { return "\x24" + U(global) }
func RefFunc(function int) string     { return "\xd2" + U(function) }
func SIMD(op int) string              { return "\xfd" + U(op) }
func Forever(body string) string      { return Loop + Void + body + Br(0) + End }
func Variable(initial int) string     { return I32 + "\x01" + Const(initial) + End }
func Table(entries int) string        { return Funcref + "\x00" + U(entries) }
func Buffer(address, size int) string { return Const64(int64(address)<<32 | int64(size)) }

// BrTable's last label is the default one.
func BrTable(labels ...int) string {
	out := "\x0e" + U(len(labels)-1)
	for _, label := range labels {
		out += U(label)
	}
	return out
}
