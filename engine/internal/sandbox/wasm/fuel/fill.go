package fuel

// wazero fills memory by a series of copies, each a call, and Go clears every
// object that it allocates. Between these lengths plain stores are faster.
const (
	vectorSize = 16
	shortFill  = 512
)

func (m *module) isFill(in instruction) bool {
	return m.hasMemory && in.op == opMisc && len(in.raw) == 3 && in.raw[1] == miscMemoryFill && in.raw[2] == 0
}

// fill is the body of a function that stands in for memory.fill, and pays for it.
func (m *module) fill() []byte {
	const address, value, length, pattern = 0, 1, 2, 3
	if !m.hasMemory {
		return []byte{0, opUnreachable, opEnd}
	}
	store := []byte{opLocalGet, pattern, opVector, vectorStore, 0, 0}
	out := []byte{1, 1, typeV128, opLocalGet, length, opI32Const, vectorSize, opI32Sub}
	out = append(appendSigned(append(out, opI32Const), shortFill-vectorSize), opI32GtU, opIf, typeEmpty)
	out = appendU32(append(out, opLocalGet, address, opLocalGet, value, opLocalGet, length, opCall), m.bulkHelper())
	out = append(out, opMisc, miscMemoryFill, 0, opReturn, opEnd)

	// The first store is at the start, so that no later address can wrap around.
	out = append(out, opLocalGet, value, opVector, vectorSplat, opLocalSet, pattern, opLocalGet, address)
	out = append(append(out, store...), opLoop, typeEmpty)
	out = append(out, opLocalGet, length, opI32Const, vectorSize, opI32Sub, opLocalTee, length, opLocalGet, address, opI32Add)
	out = append(append(out, store...), opLocalGet, length, opI32Const, vectorSize, opI32GtU, opBrIf, 0)
	return append(out, opEnd, opEnd)
}
