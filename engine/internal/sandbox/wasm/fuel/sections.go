package fuel

import "github.com/trimtab/trimtab/engine/internal/truncate"

const wasiModule = "wasi_snapshot_preview1"

const (
	externFunction = 0
	externGlobal   = 3
)

// helpers counts the functions that every module gets, each with a type of its own.
const helpers = 3

// module is what the sections read so far have declared.
//
// The new function index space is: the guest's imports, the refuel import, the
// guest's functions, one gate for each of its imports, then the helpers.
type module struct {
	types       []signature
	functions   []uint32 // the type of each, imports first
	importNames []string
	globals     uint32
	locals      uint64
	hasMemory   bool
	// countsData means that code may refer to data segments by index.
	countsData   bool
	initialPages uint32
	// references maps each function that code refers to, to a global that holds
	// the reference; referenceGlobals declares those.
	references       map[uint32]uint32
	referenceGlobals []byte
}

type signature struct {
	params, results uint32
	// block is the block type of a body with these results.
	block []byte
}

func (m *module) imports() uint32      { return uint32(len(m.importNames)) }
func (m *module) refuelImport() uint32 { return m.imports() }
func (m *module) firstGate() uint32    { return uint32(len(m.functions)) + 1 }
func (m *module) refillHelper() uint32 { return m.firstGate() + m.imports() }
func (m *module) bulkHelper() uint32   { return m.refillHelper() + 1 }
func (m *module) fillHelper() uint32   { return m.bulkHelper() + 1 }
func (m *module) voidType() uint32     { return uint32(len(m.types)) }
func (m *module) bulkType() uint32     { return m.voidType() + 1 }
func (m *module) fillType() uint32     { return m.bulkType() + 1 }
func (m *module) fuelGlobal() uint32   { return m.globals }
func (m *module) stackGlobal() uint32  { return m.globals + 1 }

func (m *module) typeIndex(c *cursor) uint32 { return c.index("type", uint32(len(m.types))) }

// functionIndex reads a reference to a function and returns its new index. An
// import is replaced by its gate, however the guest reaches it.
func (m *module) functionIndex(c *cursor) uint32 {
	i := c.index("function", uint32(len(m.functions)))
	if i < m.imports() {
		return m.firstGate() + i
	}
	return i + 1
}

// items calls read for each item of a section, and returns their number and bytes.
func items(c *cursor, read func()) (uint32, []byte) {
	return atMost(maxItems, "items in one list", c, read)
}

func vector(n uint32, content []byte) []byte { return append(appendU32(nil, n), content...) }

func (m *module) rewriteTypes(c *cursor) []byte {
	var results [][]byte
	n, old := atMost(maxTypes, "types", c, func() {
		if form := c.byte(); form != typeFunc {
			c.unsupported("type", uint32(form))
		}
		params, _ := atMost(maxValues, "parameters in a function", c, c.valueType)
		count, result := atMost(maxValues, "results in a function", c, c.valueType)
		m.types = append(m.types, signature{params: params, results: count})
		results = append(results, result)
	})
	added := []byte{typeFunc, 0, 0, typeFunc, 1, typeI32, 1, typeI32, typeFunc, 3, typeI32, typeI32, typeI32, 0}
	n += helpers
	for i, result := range results {
		switch len(result) {
		case 0:
			m.types[i].block = []byte{typeEmpty}
		case 1:
			m.types[i].block = result
		default:
			m.types[i].block = appendSigned(nil, int64(n))
			added = appendSized(append(added, typeFunc, 0), result)
			n++
		}
	}
	return append(vector(n, old), added...)
}

func (m *module) rewriteImports(c *cursor) []byte {
	n, old := atMost(maxImports, "imports", c, func() {
		from, name := c.name(), c.name()
		if c.byte() != externFunction || from != wasiModule {
			c.failf("it imports %.60q from %.60q; a module may import only functions of %s", name, from, wasiModule)
		}
		m.functions = append(m.functions, m.typeIndex(c))
		m.importNames = append(m.importNames, name)
	})
	out := appendSized(appendSized(vector(n+1, old), ImportModule), ImportName)
	return appendU32(append(out, externFunction), m.voidType())
}

func (m *module) rewriteFunctions(c *cursor) []byte {
	n, old := atMost(maxFunctions, "functions", c, func() { m.functions = append(m.functions, m.typeIndex(c)) })
	out := vector(n+m.imports()+helpers, old)
	for _, t := range m.functions[:m.imports()] {
		out = appendU32(out, t)
	}
	return appendU32(appendU32(appendU32(out, m.voidType()), m.bulkType()), m.fillType())
}

func limits(c *cursor) (least, most uint32) {
	flags := c.byte()
	if flags > 1 {
		c.unsupported("kind of memory or table", uint32(flags))
	}
	least, most = c.u32(), 1<<32-1
	if flags == 1 {
		most = c.u32()
	}
	return least, most
}

// rewriteTables gives each table a maximum. The tables share equally the entries that they do not start with.
func rewriteTables(c *cursor) []byte {
	type table struct {
		valueType   []byte
		least, most uint32
	}
	var tables []table
	var entries uint64
	n, _ := atMost(maxTables, "tables", c, func() {
		start := c.pos
		c.valueType()
		t := table{valueType: c.data[start:c.pos]}
		t.least, t.most = limits(c)
		tables = append(tables, t)
		entries += uint64(t.least)
	})
	if entries > maxTableEntries {
		c.failf("its tables start with %d entries; the limit is %d", entries, maxTableEntries)
		return nil
	}
	const hasMaximum = 1
	var out []byte
	for _, t := range tables {
		growth := (maxTableEntries - uint32(entries)) / n
		out = append(out, t.valueType...)
		out = appendU32(append(out, hasMaximum), t.least)
		out = appendU32(out, min(t.most, t.least+growth))
	}
	return vector(n, out)
}

func (m *module) checkMemory(c *cursor) []byte {
	return vector(items(c, func() {
		m.initialPages, _ = limits(c)
		m.hasMemory = true
	}))
}

// constant copies a constant expression.
func (m *module) constant(out []byte, c *cursor) []byte {
	for *c.err == nil {
		in := m.next(c, 0)
		out = appendInstruction(out, in)
		if in.op == opEnd {
			break
		}
	}
	return out
}

func (m *module) rewriteGlobals(c *cursor) []byte {
	var out []byte
	m.globals, _ = atMost(maxGlobals, "globals", c, func() {
		start := c.pos
		c.valueType()
		c.byte()
		out = m.constant(append(out, c.data[start:c.pos]...), c)
	})
	for _, initial := range []int64{fuelPerRefill, stackBudget} {
		out = append(appendSigned(append(out, typeI32, 1, opI32Const), initial), opEnd)
	}
	return out
}

// reference returns the global that replaces a ref.func instruction.
// Each execution of ref.func would allocate memory that wazero keeps until the instance closes.
func (m *module) reference(function uint32) uint32 {
	global, ok := m.references[function]
	if !ok {
		global = m.stackGlobal() + 1 + uint32(len(m.references))
		m.references[function] = global
		m.referenceGlobals = append(appendU32(append(m.referenceGlobals, typeFuncref, 0, opRefFunc), function), opEnd)
	}
	return global
}

// finishGlobals completes what rewriteGlobals returned, once the code has been read.
func (m *module) finishGlobals(declared []byte) []byte {
	return vector(m.globals+2+uint32(len(m.references)), append(declared, m.referenceGlobals...))
}

func (m *module) rewriteExports(c *cursor) []byte {
	var out []byte
	n, _ := atMost(maxExports, "exports", c, func() {
		name, kind := c.name(), c.byte()
		if name == StackExport {
			c.failf("it exports %s, a name that the host uses", name)
		}
		out = append(appendSized(out, name), kind)
		switch kind {
		case externFunction:
			out = appendU32(out, m.functionIndex(c))
		case externGlobal:
			out = appendU32(out, c.index("global", m.globals))
		default:
			out = appendU32(out, c.u32())
		}
	})
	return appendU32(append(appendSized(vector(n+1, out), StackExport), externGlobal), m.stackGlobal())
}

func (m *module) rewriteStart(c *cursor) []byte { return appendU32(nil, m.functionIndex(c)) }

func (m *module) rewriteElements(c *cursor) []byte {
	const passive, explicitTable, expressions = 1, 2, 4
	var out []byte
	var elements uint32
	n, _ := atMost(maxElementSegments, "element segments", c, func() {
		flags := c.u32()
		if flags > passive|explicitTable|expressions {
			c.unsupported("element segment", flags)
		}
		out = appendU32(out, flags)
		if flags&passive == 0 {
			if flags&explicitTable != 0 {
				out = appendU32(out, c.u32())
			}
			out = m.constant(out, c)
		}
		if flags&(passive|explicitTable) != 0 {
			kind := c.byte()
			if kind != 0 && kind != typeFuncref && kind != typeExternref {
				c.unsupported("type", uint32(kind))
			}
			out = append(out, kind)
		}
		var entries []byte
		count, _ := atMost(maxElements, "elements in a segment", c, func() {
			if flags&expressions != 0 {
				entries = m.constant(entries, c)
			} else {
				entries = appendU32(entries, m.functionIndex(c))
			}
		})
		elements += count
		if elements > maxElements {
			c.failf("it has too many elements in all its segments; the limit is %d", maxElements)
		}
		out = append(out, vector(count, entries)...)
	})
	return vector(n, out)
}

// rewriteNames keeps one short name for each function, for traces. A damaged name section
// costs only those: the format says that it does not make a module invalid.
func (m *module) rewriteNames(section *cursor) []byte {
	const functionNames = 1
	var damaged error
	c := &cursor{data: section.data, pos: section.pos, err: &damaged}
	section.pos = len(section.data)
	var n uint32
	var out []byte
	named := map[uint32]bool{}
	add := func(index uint32, name string) {
		if named[index] {
			return
		}
		named[index] = true
		n++
		out = appendSized(appendU32(out, index), truncate.Text(name, maxName))
	}
	for c.more() {
		if id, sub := c.byte(), c.sized(); id == functionNames {
			items(sub, func() {
				if i, name := sub.u32(), sub.name(); i >= m.imports() && i < uint32(len(m.functions)) {
					add(i+1, name)
				}
			})
		}
	}
	for i, name := range m.importNames {
		add(m.firstGate()+uint32(i), name)
	}
	add(m.refillHelper(), "trimtab_refill")
	add(m.bulkHelper(), "trimtab_charge")
	add(m.fillHelper(), "trimtab_fill")
	return appendSized(append(appendSized(nil, "name"), functionNames), vector(n, out))
}
