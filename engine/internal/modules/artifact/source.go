// Package artifact reads a module's files, from a folder or a ConfigMap. It chooses
// the files that belong to the module, unpacks them, and computes their revision.
package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/trimtab/trimtab/engine/internal/modules/oci"
)

const (
	// MaxSize bounds a module's files together, unpacked.
	MaxSize = 64 << 20
	// maxText bounds the files that are not Wasm, because parsing them takes a hundred times their size in memory.
	maxText = 4 << 20
)

// Files maps names to contents.
type Files map[string][]byte

// Names returns the names, sorted.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Digest is the SHA-256, in hex, of each name, its length and its content, in
// order of name. Revisions in clusters depend on this layout.
func (f Files) Digest() string {
	h := sha256.New()
	for _, name := range f.Names() {
		_, _ = fmt.Fprintf(h, "%s\x00%d\x00", name, len(f[name]))
		h.Write(f[name])
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Short abbreviates a revision for people.
func Short(revision string) string { return revision[:min(len(revision), 12)] }

// Source is a module's unpacked files, without the ignored ones. Text is converted to UTF-8
// with LF line ends, so that how a file was saved does not change the revision.
type Source struct {
	Files    Files
	Revision string
	// Warnings name the ignored files that look like rules or data. Each begins with
	// a file's name. They are no part of the revision, so the history does not keep them.
	Warnings []string
	// Remote is where the Wasm is, if module.yaml has a wasm line.
	Remote oci.Reference
	// Unpublished is set if the source is from a folder whose wasm line is out of date. It must not be delivered.
	Unpublished error

	roles   map[role][]string
	fetched []byte
}

type role int

const (
	ignored role = iota
	regoFile
	wasmFile
	optionsFile
	testsFile
)

// Read picks and unpacks the files that belong to the module. Each error begins with a file's name.
func Read(files Files) (*Source, error) {
	s, err := read(files)
	if err == nil && s.hasOwnAndRemoteWasm() {
		return nil, fmt.Errorf("%s: module.yaml has a wasm line too; remove one (kubectl apply keeps old keys; engine push does not)",
			s.roles[wasmFile][0])
	}
	return s, err
}

func (s *Source) hasOwnAndRemoteWasm() bool { return !s.Remote.IsZero() && len(s.roles[wasmFile]) > 0 }

func read(files Files) (*Source, error) {
	s := &Source{Files: Files{}, roles: map[role][]string{}}
	room, textRoom := MaxSize, maxText
	for _, name := range files.Names() {
		plain, packing := cutPacking(name)
		r, err := roleOf(plain)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if r == ignored {
			if warning := warningFor(name, files[name]); warning != "" {
				s.Warnings = append(s.Warnings, warning)
			}
			continue
		}
		content, err := unpack(files[name], packing, room)
		if err == nil && r != wasmFile {
			// The limit applies to the converted text, because that is what is read again from a pack or the history.
			if len(content) <= textRoom {
				content, err = PlainText(content)
			}
			textRoom -= len(content)
			if textRoom < 0 {
				return nil, fmt.Errorf("%s: too large: a module's Rego and YAML may be %d MiB together", name, maxText>>20)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if _, twice := s.Files[plain]; twice {
			return nil, fmt.Errorf("%s: %s is there in another form too; keep one", name, plain)
		}
		room -= len(content)
		s.Files[plain] = content
		s.roles[r] = append(s.roles[r], plain)
	}
	if err := s.readRemote(); err != nil {
		return nil, err
	}
	if err := s.checkRoles(); err != nil {
		return nil, err
	}
	s.Revision = s.Files.Digest()
	return s, nil
}

// roleOf classifies a file by its name. It refuses a name that is almost right,
// since ignoring such a file would silently drop settings or tests.
func roleOf(name string) (role, error) {
	lower := strings.ToLower(name)
	ext := path.Ext(lower)
	stem := strings.TrimSuffix(lower, ext)
	switch {
	case strings.HasPrefix(name, "."):
	case ext == ".rego":
		return regoFile, nil
	case ext == ".wasm":
		return wasmFile, nil
	case ext == ".yaml" || ext == ".yml" || ext == ".json":
		switch stem {
		case "module":
			return optionsFile, nil
		case "tests":
			return testsFile, nil
		case "modules", "settings":
			return ignored, errors.New("this name is not read; settings and options go in module.yaml")
		case "test":
			return ignored, errors.New("this name is not read; tests go in tests.yaml")
		}
	case slices.Contains([]string{".txt", ".xz", ".bz2", ".zip", ".br", ".zstd", ".gzip"}, ext):
		if r, _ := roleOf(stem); r != ignored {
			return ignored, fmt.Errorf("the ending %s is not read; name it %s, or compress it as .zst or .gz", ext, name[:len(name)-len(ext)])
		}
	}
	return ignored, nil
}

// IsModuleFile reports whether a file of this name makes its folder a module. Rego alone does not, since it may be a library.
func IsModuleFile(name string) bool {
	plain, _ := cutPacking(name)
	r, _ := roleOf(plain)
	return r != ignored && r != regoFile
}

// IsRegoFile reports whether a module would read a file of this name as Rego.
func IsRegoFile(name string) bool {
	plain, _ := cutPacking(name)
	r, _ := roleOf(plain)
	return r == regoFile
}

func (s *Source) checkRoles() error {
	rego, wasm := s.roles[regoFile], s.roles[wasmFile]
	if len(rego)+len(wasm) == 0 && s.Remote.IsZero() {
		return errors.New("*.rego or *.wasm: the module has neither")
	}
	if len(rego) > 0 && !s.Remote.IsZero() {
		return fmt.Errorf("%s: module.yaml has a wasm line too, and a module is either Rego or Wasm; remove one", rego[0])
	}
	if len(rego) > 0 && len(wasm) > 0 {
		return fmt.Errorf("%s: %s is there too, and a module is either Rego or Wasm; "+
			"remove one (kubectl apply keeps old keys; engine push does not)", wasm[0], rego[0])
	}
	for _, r := range []role{wasmFile, optionsFile, testsFile} {
		if names := s.roles[r]; len(names) > 1 {
			return fmt.Errorf("%s: %s is there too, and a module has only one; remove one", names[1], names[0])
		}
	}
	return nil
}

// Rego returns the Rego files by name. It is empty for a Wasm module.
func (s *Source) Rego() map[string]string {
	files := map[string]string{}
	for _, name := range s.roles[regoFile] {
		files[name] = string(s.Files[name])
	}
	return files
}

// Wasm returns the Wasm file. Its name is empty for a Rego module. It has no content while NeedsFetch is true.
func (s *Source) Wasm() (name string, binary []byte) {
	if !s.Remote.IsZero() {
		return builtName, s.fetched
	}
	return s.only(wasmFile)
}

func (s *Source) only(r role) (string, []byte) {
	if names := s.roles[r]; len(names) > 0 {
		return names[0], s.Files[names[0]]
	}
	return "", nil
}
