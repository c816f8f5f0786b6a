package worker

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"time"
)

// A frame is a header and a payload. The header has the kind, the payload's length, and a request's CPU time in milliseconds.
const headerSize = 1 + 4 + 4

// maxPayload leaves room for a module's files or its input, each at its largest.
const maxPayload = 256 << 20

type frameKind byte

const (
	// readyFrame is a worker's first, once its limits are set.
	readyFrame frameKind = iota
	requestFrame
	// outputFrame has a line that the module printed. Any number may come before the reply.
	outputFrame
	replyFrame
)

type frame struct {
	kind    frameKind
	cpu     time.Duration
	payload []byte
}

// link is one side's end of the two pipes between the host and a worker.
type link struct {
	in  *bufio.Reader
	out *bufio.Writer
}

func newLink(in io.Reader, out io.Writer) link {
	const pipeSize = 64 << 10
	return link{in: bufio.NewReaderSize(in, pipeSize), out: bufio.NewWriterSize(out, pipeSize)}
}

func (l link) send(f frame) error {
	header := append(l.out.AvailableBuffer(), byte(f.kind))
	header = binary.LittleEndian.AppendUint32(header, uint32(len(f.payload)))
	header = binary.LittleEndian.AppendUint32(header, uint32(f.cpu.Milliseconds()))
	// A bufio.Writer keeps its first error, so Flush reports these too.
	_, _ = l.out.Write(header)
	_, _ = l.out.Write(f.payload)
	return l.out.Flush()
}

// receive consumes nothing if it fails before a whole header has come.
func (l link) receive() (frame, error) {
	header, err := l.in.Peek(headerSize)
	if err != nil {
		return frame{}, err
	}
	f := frame{kind: frameKind(header[0]), cpu: time.Duration(binary.LittleEndian.Uint32(header[5:])) * time.Millisecond}
	size := binary.LittleEndian.Uint32(header[1:])
	if size > maxPayload {
		return frame{}, fmt.Errorf("a message of %d bytes is too large", size)
	}
	_, _ = l.in.Discard(headerSize) // Peek has buffered them.
	f.payload = make([]byte, size)
	_, err = io.ReadFull(l.in, f.payload)
	return f, err
}
