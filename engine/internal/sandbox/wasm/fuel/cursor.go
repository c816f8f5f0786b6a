package fuel

import (
	"encoding/binary"
	"fmt"
)

// cursor reads a part of the module. All cursors over one module share its
// first error, after which they are empty and return zeros.
type cursor struct {
	data []byte
	pos  int
	err  *error
}

func (c *cursor) failf(format string, args ...any) {
	if *c.err == nil {
		*c.err = fmt.Errorf(format, args...)
	}
	c.pos = len(c.data)
}

func (c *cursor) more() bool { return *c.err == nil && c.pos < len(c.data) }

func (c *cursor) truncated() { c.failf("it is truncated or corrupt at byte %d", c.pos) }

func (c *cursor) byte() byte {
	if !c.more() {
		c.truncated()
		return 0
	}
	c.pos++
	return c.data[c.pos-1]
}

func (c *cursor) take(n uint32) []byte {
	if uint64(n) > uint64(len(c.data)-c.pos) {
		c.truncated()
		return nil
	}
	c.pos += int(n)
	return c.data[c.pos-int(n) : c.pos]
}

// sized reads a length, and returns a cursor over that many bytes.
func (c *cursor) sized() *cursor {
	n := len(c.take(c.u32()))
	return &cursor{data: c.data[:c.pos], pos: c.pos - n, err: c.err}
}

func (c *cursor) name() string { return string(c.take(c.u32())) }

func (c *cursor) u32() uint32 {
	v, n := binary.Uvarint(c.data[c.pos:])
	if n <= 0 || n > 5 || v >= 1<<32 {
		c.truncated()
		return 0
	}
	c.pos += n
	return uint32(v)
}

// signed reads a signed LEB128 number.
func (c *cursor) signed() int64 {
	var v int64
	for shift := 0; shift < 70; {
		b := c.byte()
		v |= int64(b&0x7f) << shift
		shift += 7
		if b&0x80 == 0 {
			if shift < 64 && b&0x40 != 0 {
				v |= -1 << shift
			}
			return v
		}
	}
	c.truncated()
	return 0
}

// count reads a vector's length. wazero allocates by that before it reads the
// items, so it must be no more than the bytes that are left.
func (c *cursor) count() uint32 {
	n := c.u32()
	if uint64(n) > uint64(len(c.data)-c.pos) {
		c.truncated()
		return 0
	}
	return n
}

// index reads an index below limit. One past it would name something that the
// rewrite adds, and so let a guest refill its own fuel.
func (c *cursor) index(what string, limit uint32) uint32 {
	i := c.u32()
	if i >= limit {
		c.failf("%s %d does not exist (at byte %d)", what, i, c.pos)
		return 0
	}
	return i
}

func (c *cursor) valueType() {
	if t := c.byte(); (t < typeV128 || t > typeI32) && t != typeFuncref && t != typeExternref {
		c.unsupported("type", uint32(t))
	}
}

func (c *cursor) unsupported(what string, code uint32) {
	c.failf("%s 0x%x at byte %d is not in WebAssembly 2.0; build without threads, exceptions, tail calls and GC", what, code, c.pos)
}

func (c *cursor) finish() {
	if c.more() {
		c.truncated()
	}
}

func appendU32(b []byte, v uint32) []byte { return binary.AppendUvarint(b, uint64(v)) }

func appendSigned(b []byte, v int64) []byte {
	for ; v < -64 || v > 63; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return append(b, byte(v)&0x7f)
}

func appendSized[T string | []byte](b []byte, content T) []byte {
	return append(appendU32(b, uint32(len(content))), content...)
}
