package fuel

// What a module may declare. These bound the rewrite, and what the engine keeps of a module.
// The cost of compiling is bounded by the worker that does it.
const (
	maxCode         = 24 << 20
	maxFunctionSize = 512 << 10
	maxDeclarations = 4 << 20 // bytes in any section but those of code and data
	maxFunctions    = 50_000
	maxImports      = 256
	maxTypes        = 2_000
	maxValues       = 256 // parameters, or results
	maxGlobals      = 1_000
	maxTables       = 8
	maxTableEntries = 1 << 18 // in all tables together
	maxLocals       = 50_000
	maxTotalLocals  = 1 << 24
	maxItems        = 1 << 20 // in any other list
)

// These bound what wazero keeps on the host's heap for a module and its instances, outside their memories.
// It keeps about 100 bytes for each element, segment and export, and a copy of all data and names.
const (
	maxElements        = 1 << 16 // in all segments together; Go has one for each function
	maxElementSegments = 1_000
	maxDataSegments    = 100_000 // Go's linker makes no more
	maxExports         = 1 << 16
	// maxExtraData is how much more data there may be than the memory that the module starts with.
	maxExtraData = 1 << 20
	// maxName is the length that a function's name is cut to. A trace repeats the name for each frame.
	maxName = 128
)

// atMost is like items, for a list with its own limit. It checks the limit before it reads any item.
func atMost(limit uint32, what string, c *cursor, read func()) (uint32, []byte) {
	n := c.count()
	if n > limit {
		c.failf("it has %d %s; the limit is %d", n, what, limit)
	}
	start := c.pos
	for i := uint32(0); i < n && *c.err == nil; i++ {
		read()
	}
	return n, c.data[start:c.pos]
}

func checkSize(id byte, section *cursor) {
	switch size := len(section.data) - section.pos; {
	case id == sectionCode && size > maxCode:
		section.failf("it has %d bytes of code; the limit is %d MiB, so import less", size, maxCode>>20)
	case id != sectionCode && id != sectionData && id != sectionCustom && size > maxDeclarations:
		section.failf("section %d has %d bytes; the limit is %d MiB", id, size, maxDeclarations>>20)
	}
}
