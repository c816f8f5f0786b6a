package wasm

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// patient is a timeout that a busy machine does not reach.
const patient = time.Minute

// claim is an input that holds only a claim's name.
type claim string

func (c claim) AppendJSON(b []byte) []byte { return append(b, `{"claim":{"name":"`+c+`"}}`...) }

// newRuntime also checks that the test leaves no instance behind.
func newRuntime(t testing.TB, config Config) *Runtime {
	t.Helper()
	if config.MemoryLimit == 0 {
		config.MemoryLimit = 512 << 20
	}
	r, err := NewRuntime(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if used := r.MemoryInUse(); used != 0 {
			t.Errorf("%d bytes are still in use", used)
		}
	})
	return r
}

func compile(t testing.TB, r *Runtime, binary []byte) *Code {
	t.Helper()
	code, err := r.Compile(t.Context(), "m.wasm", binary)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(code.Close)
	return code
}

func quiet() guest.Hooks { return guest.Hooks{Print: func(string) {}} }

func configure(t testing.TB, code *Code, settings string, hooks guest.Hooks) guest.Program {
	t.Helper()
	program, err := code.Configure(t.Context(), settings, hooks)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(program.Close)
	return program
}

func start(t testing.TB, r *Runtime, binary []byte) guest.Program {
	t.Helper()
	return configure(t, compile(t, r, binary), "{}", quiet())
}

func buildGo(t testing.TB, name string) []byte {
	t.Helper()
	src, err := artifact.ReadFolder(t.Context(), "testdata/"+name, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	_, binary := src.Wasm()
	return binary
}

// wantError checks the first line, which is all that a status or an Event shows.
func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", want)
	}
	if line, _, _ := strings.Cut(err.Error(), "\n"); !strings.HasPrefix(line, "m.wasm: ") || !strings.Contains(line, want) {
		t.Fatalf("got %.600q; want the file's name and %q on its first line", err, want)
	}
}
