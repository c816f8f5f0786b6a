// Package manifest reads manifests as kubectl does, and serves them as if a cluster had them.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// MaxSize bounds one file of manifests.
const MaxSize = 64 << 20

// Object is one manifest.
type Object struct {
	metav1.TypeMeta
	Namespace, Name string
	Labels          map[string]string
	JSON            []byte
	// Origin says where it was read, for errors.
	Origin string
}

func (o Object) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", o.Origin, strings.TrimSpace(o.Kind+" "+o.Name), fmt.Errorf(format, args...))
}

// ReadPath reads a file, the YAML and JSON files in a folder, or standard input for "-".
func ReadPath(path string, stdin io.Reader) (all []Object, _ error) {
	if path == "-" {
		const name = "standard input"
		text, err := readText(name, stdin, MaxSize)
		if err != nil {
			return nil, err
		}
		return parseDocuments(name, text)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return readFile(path)
	}

	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if entry.IsDir() || strings.HasPrefix(name, ".") || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			continue
		}
		if strings.HasPrefix(name, "kustomization.") {
			return nil, fmt.Errorf("%[1]s is a kustomization; give the output of kubectl kustomize %[1]s", path)
		}
		objects, err := readFile(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

func readFile(path string) ([]Object, error) {
	text, err := ReadText(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return parseDocuments(path, text)
}

// ReadText returns a file's content as UTF-8. It does not read a file of more than limit bytes.
func ReadText(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > int64(limit) {
		return nil, tooLarge(path, limit)
	}
	return readText(path, file, limit)
}

func tooLarge(name string, limit int) error {
	return fmt.Errorf("%s: too large: the limit is %d MiB", name, limit>>20)
}

func readText(name string, from io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, int64(limit)+1))
	if len(text) > limit {
		return nil, tooLarge(name, limit)
	}
	if err == nil {
		text, err = artifact.PlainText(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// parseDocuments reads any number of YAML documents or JSON values. Each is an object or a List.
func parseDocuments(name string, text []byte) (all []Object, _ error) {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)+1)
	for n := 1; ; n++ {
		var document json.RawMessage
		origin := fmt.Sprintf("%s, document %d", name, n)
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		objects, err := Parse(origin, document)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
}

// Parse reads the JSON of an object or of a List. An empty document has no object.
func Parse(origin string, text []byte) (all []Object, _ error) {
	if len(text) == 0 || string(text) == "null" {
		return nil, nil
	}
	if text[0] != '{' {
		return nil, fmt.Errorf("%s: want a manifest, with apiVersion, kind and metadata", origin)
	}
	var head struct {
		metav1.TypeMeta
		Metadata struct {
			Namespace string            `json:"namespace"`
			Name      string            `json:"name"`
			Labels    map[string]string `json:"labels"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(text, &head); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, explainType(err))
	}
	if head.APIVersion == "" || head.Kind == "" {
		return nil, fmt.Errorf("%s: a manifest needs apiVersion and kind", origin)
	}
	if !strings.HasSuffix(head.Kind, "List") || head.Metadata.Name != "" {
		meta := head.Metadata
		obj := Object{TypeMeta: head.TypeMeta, Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, JSON: text, Origin: origin}
		return []Object{obj}, nil
	}

	var items []json.RawMessage
	if head.Items != nil && json.Unmarshal(head.Items, &items) != nil {
		return nil, fmt.Errorf("%s: items must be a list of manifests", origin)
	}
	for i, item := range items {
		objects, err := Parse(fmt.Sprintf("%s, item %d", origin, i+1), item)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// explainType adds advice to the usual mistake, a label such as true or 1 with no quotes.
func explainType(err error) error {
	if strings.HasSuffix(err.Error(), "of type string") {
		return fmt.Errorf("%w; quote a value that is meant as text", err)
	}
	return err
}
