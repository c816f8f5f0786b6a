package artifact

import (
	"bytes"
	"fmt"
	"maps"

	"github.com/trimtab/trimtab/engine/internal/modules/oci"
	"github.com/trimtab/trimtab/internal/wire"
)

// A line in module.yaml may stand for the Wasm file. That file is then no part of Files. The revision
// still depends on it, through the digest in the line.

const (
	wasmKey = "wasm"
	// MaxFetched leaves room within MaxSize for a module's other files.
	MaxFetched = MaxSize - maxText
)

// readRemote reads the wasm line. It leaves other mistakes in module.yaml to Options, unless the module has no code without it.
func (s *Source) readRemote() error {
	file, text := s.only(optionsFile)
	if !bytes.Contains(text, []byte(wasmKey)) {
		return nil
	}
	line, err := optionNamed(wasmKey, file, text)
	if err != nil && len(s.roles[regoFile])+len(s.roles[wasmFile]) > 0 {
		return nil
	}
	if err != nil || line.absent() {
		return err
	}
	var reference string
	if err := line.Read(wasmKey, func(r *wire.Reader) { reference = r.Text() }); err != nil {
		return err
	}
	if s.Remote, err = oci.ParsePinned(reference); err != nil {
		return line.Errorf("wasm: %w", err)
	}
	return nil
}

// NeedsFetch reports whether the source has a wasm line, and not yet its file.
func (s *Source) NeedsFetch() bool { return !s.Remote.IsZero() && s.fetched == nil }

// WithFetched returns the source with the file that its wasm line names. The caller has checked the digest.
func (s *Source) WithFetched(wasm []byte) *Source {
	whole := *s
	whole.fetched = wasm
	return &whole
}

// Fetched returns the file that WithFetched was given, or nil.
func (s *Source) Fetched() []byte { return s.fetched }

// withOwnWasm is for a folder that has both a wasm line and its own Wasm, built or not. It returns the source that
// publishing that Wasm would give, so an author's tests run on what they have just edited.
func (s *Source) withOwnWasm() (*Source, error) {
	name, wasm := s.only(wasmFile)
	optionsName, options := s.only(optionsFile)
	digest := oci.DigestOf(wasm)
	files := maps.Clone(s.Files)
	delete(files, name)
	files[optionsName] = bytes.ReplaceAll(options, []byte(s.Remote.Digest()), []byte(digest))

	own, err := Read(files)
	if err != nil {
		return nil, err
	}
	own.Warnings = s.Warnings
	if digest != s.Remote.Digest() {
		own.Unpublished = fmt.Errorf("%s: the wasm line names another file than the folder gives; the code or its compiler has changed",
			optionsName)
	}
	return own.WithFetched(wasm), nil
}
