package fuel

const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunc      = 0x60
	typeEmpty     = 0x40

	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstLoad    = 0x28
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32Eqz       = 0x45
	opI32LtS       = 0x48
	opI32GtU       = 0x4b
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd

	miscMemoryFill = 11
	vectorStore    = 11
	vectorSplat    = 15
)

// instruction is as much of one instruction as the rewrite cares about.
type instruction struct {
	op  byte
	raw []byte
	// operand is the function, local or label that it names, or the value of i32.const.
	operand uint32
	// bulk marks an operation whose time follows the length on top of the stack.
	bulk bool
}

// next reads an instruction. labels is how many blocks are open around it.
func (m *module) next(c *cursor, labels uint32) instruction {
	start := c.pos
	in := instruction{op: c.byte()}
	switch op := in.op; {
	case op >= opFirstNumeric && op <= opLastNumeric:
	case op >= opFirstLoad && op <= opLastStore:
		c.u32()
		c.u32()
	case op == opGlobalGet || op == opGlobalSet:
		c.index("global", m.globals)
	case op >= opLocalGet && op <= opTableSet, op == opMemorySize, op == opMemoryGrow:
		in.operand = c.u32()
	default:
		m.immediates(c, &in, labels)
	}
	in.raw = c.data[start:c.pos]
	return in
}

func (m *module) immediates(c *cursor, in *instruction, labels uint32) {
	switch in.op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect, opRefIsNull:
	case opBlock, opLoop, opIf:
		if c.more() && c.data[c.pos] > typeEmpty && c.data[c.pos] < 0x80 {
			c.valueType()
		} else if t := c.signed(); t >= int64(len(m.types)) || (t < 0 && t != -typeEmpty) {
			c.failf("type %d does not exist (at byte %d)", t, c.pos)
		}
	case opBr, opBrIf:
		in.operand = c.index("label", labels)
	case opBrTable:
		for range c.count() + 1 {
			c.index("label", labels)
		}
	case opCall, opRefFunc:
		in.operand = m.functionIndex(c)
	case opCallIndirect:
		m.typeIndex(c)
		c.u32()
	case opSelectTyped:
		for range c.count() {
			c.valueType()
		}
	case opI32Const, opI64Const:
		in.operand = uint32(c.signed())
	case opF32Const:
		c.take(4)
	case opF64Const:
		c.take(8)
	case opRefNull:
		c.valueType()
	case opMisc:
		in.bulk = miscImmediates(c)
	case opVector:
		vectorImmediates(c)
	default:
		c.unsupported("instruction", uint32(in.op))
	}
}

func miscImmediates(c *cursor) (bulk bool) {
	switch op := c.u32(); op {
	case 0, 1, 2, 3, 4, 5, 6, 7: // saturating truncation
	case 9, 13, 16: // data.drop, elem.drop, table.size
		c.u32()
	case 11, 15, 17: // memory.fill, table.grow, table.fill
		c.u32()
		return true
	case 8, 10, 12, 14: // memory.init, memory.copy, table.init, table.copy
		c.u32()
		c.u32()
		return true
	default:
		c.unsupported("instruction", opMisc<<8|op)
	}
	return false
}

func vectorImmediates(c *cursor) {
	switch op := c.u32(); {
	case op <= 11, op == 92, op == 93: // loads and stores
		c.u32()
		c.u32()
	case op == 12, op == 13: // v128.const, i8x16.shuffle
		c.take(16)
	case op >= 21 && op <= 34: // extract and replace a lane
		c.byte()
	case op >= 84 && op <= 91: // load and store a lane
		c.u32()
		c.u32()
		c.byte()
	case op > 0xff:
		c.unsupported("vector instruction", op)
	}
}
