package fuel

// Size alone does not bound compiling: wazero's work grows with the square of a
// function's branches, and with those times its variables, so a few KiB can take
// seconds. Effort estimates that work, in units of about a microsecond.
// BenchmarkCompile shows how well.
const (
	maxEffort      = 2_000_000 // for one function, which bounds memory
	maxTotalEffort = 100_000_000

	// trapEffort is for an instruction that gets a check and an exit of its own.
	trapEffort = 16
	// loopBranches counts the charge of fuel that each loop is given.
	loopBranches       = 4
	branchPairsPerUnit = 64
)

// checkEffort refuses function number index if it, or the module so far, is too much work.
func (m *module) checkEffort(c *cursor, index uint32, code []instruction, locals uint64) {
	effort := m.effortOf(code, int64(locals))
	m.effort += effort
	if effort > maxEffort {
		c.failf("function %d is too complex to compile: its effort is %d, and the limit is %d; split it, or inline less",
			index, effort, maxEffort)
	} else if m.effort > maxTotalEffort {
		c.failf("it is too complex to compile: the limit on its functions' effort together is %d; import less", maxTotalEffort)
	}
}

func (m *module) effortOf(code []instruction, locals int64) (effort int64) {
	type block struct{ height, results, loops int64 }
	open := []block{{}}
	globals := int64(m.globals)
	// height is never less than that of the operand stack, whose values are live as locals are.
	var height, branches int64
	for _, in := range code {
		top := open[len(open)-1]
		live := locals + globals + height
		effort += int64(len(in.raw))
		switch op := in.op; op {
		case opBlock, opIf, opLoop:
			if op == opIf {
				height--
			}
			inner := block{height, m.blockResults(in), top.loops}
			weight := int64(1)
			if op == opLoop {
				inner.loops, weight = inner.loops+1, loopBranches
				// A variable is traced through every loop around this one.
				effort += inner.loops * live
			}
			open = append(open, inner)
			branches += weight
			effort = effort + weight*live + inner.results
		case opElse:
			height = top.height
		case opEnd:
			height = top.height + top.results
			open = open[:len(open)-1]
		case opBrIf:
			height, branches, effort = height-1, branches+1, effort+live
		case opBrTable:
			effort += int64(immediate(in).u32()) * (live + trapEffort)
		case opBr, opReturn:
			effort += live
		case opCall, opCallIndirect:
			callee := m.calleeOf(in)
			height += int64(callee.results) - int64(callee.params)
			// Every global is loaded again after a call.
			effort += globals + int64(callee.params+callee.results)
			if op == opCallIndirect {
				height, effort = height-1, effort+2*trapEffort
			}
		default:
			height += stackChange(in)
			if mayTrap(op) {
				effort += trapEffort
			}
		}
		height = max(height, 0)
	}
	return effort + locals + branches*branches/branchPairsPerUnit
}

func immediate(in instruction) *cursor { return &cursor{data: in.raw, pos: 1, err: new(error)} }

func (m *module) blockResults(in instruction) int64 {
	switch t := in.raw[1]; {
	case t == typeEmpty:
		return 0
	case t > typeEmpty && t < 0x80:
		return 1
	}
	if t := immediate(in).signed(); t >= 0 {
		return int64(m.types[t].results)
	}
	return 0
}

// calleeOf returns the signature of a call's target. It maps the rewritten index back to the original (see functionIndex).
func (m *module) calleeOf(in instruction) signature {
	switch {
	case in.op == opCallIndirect:
		return m.types[immediate(in).u32()]
	case in.operand >= m.firstGate():
		return m.types[m.functions[in.operand-m.firstGate()]]
	}
	return m.types[m.functions[in.operand-1]]
}

func within(op, first, last byte) bool { return first <= op && op <= last }

// stackChange is the most that an instruction adds to the operand stack.
func stackChange(in instruction) int64 {
	const firstStore, vectorConst, tableSize = 0x36, 12, 16
	switch op := in.op; {
	case op == opLocalGet, op == opGlobalGet, op == opMemorySize, within(op, opI32Const, opF64Const),
		op == opRefNull, op == opRefFunc,
		op == opVector && immediate(in).u32() == vectorConst, op == opMisc && immediate(in).u32() == tableSize:
		return 1
	case within(op, firstStore, opLastStore), op == opSelect, op == opSelectTyped, op == opTableSet:
		return -2
	case op == opLocalSet, op == opGlobalSet, op == opDrop,
		within(op, 0x46, 0x4f), within(op, 0x51, 0x66), // comparisons
		within(op, 0x6a, 0x78), within(op, 0x7c, 0x8a), within(op, 0x92, 0x98), within(op, 0xa0, 0xa6): // arithmetic on two
		return -1
	}
	return 0
}

func mayTrap(op byte) bool {
	return within(op, opFirstLoad, opMemoryGrow) || within(op, opTableGet, opTableSet) ||
		op == opMisc || op == opVector || op == opUnreachable ||
		within(op, 0x6d, 0x70) || within(op, 0x7f, 0x82) || // division
		within(op, 0xa8, 0xab) || within(op, 0xae, 0xb1) // truncation
}
