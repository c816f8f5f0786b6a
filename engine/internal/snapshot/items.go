package snapshot

import (
	"fmt"

	"github.com/trimtab/trimtab/engine/internal/manifest"
	"github.com/trimtab/trimtab/internal/wire"
)

// readItems returns the objects of a snapshot's List. It reads only what identifies each, since a command needs few of the kinds.
// With the general reader of manifests, this step would take a third of a diff's time.
func readItems(path string) (objects []manifest.Object, _ error) {
	text, err := manifest.ReadText(path, maxSize)
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(string(text), wire.Tolerant)
	if r.Peek() != '{' {
		return nil, fmt.Errorf("%s: %w", path, errNotSnapshot)
	}
	for name, more := r.Member('{'); more; name, more = r.Member(',') {
		if name == "items" {
			objects = wire.List(r, readItem)
		} else {
			r.Skip()
		}
	}
	if err := r.End(); err != nil {
		return nil, fmt.Errorf("%s: it is damaged or cut short: %w", path, err)
	}
	for i := range objects {
		objects[i].Origin = path
	}
	return objects, nil
}

func readItem(list *wire.Reader) manifest.Object {
	text := list.Skip()
	obj := manifest.Object{JSON: []byte(text)}
	r := wire.NewReader(text, wire.Tolerant)
	for name, more := r.Member('{'); more; name, more = r.Member(',') {
		switch name {
		case "apiVersion":
			obj.APIVersion = r.Text()
		case "kind":
			obj.Kind = r.Text()
		case "metadata":
			readMetadata(r, &obj)
		default:
			r.Skip()
		}
	}
	if err := r.End(); err != nil {
		list.Fail(err.Error())
	}
	return obj
}

func readMetadata(r *wire.Reader, obj *manifest.Object) {
	for name, more := r.Member('{'); more; name, more = r.Member(',') {
		switch name {
		case "namespace":
			obj.Namespace = r.Text()
		case "name":
			obj.Name = r.Text()
		case "labels":
			obj.Labels = wire.Map(r, (*wire.Reader).Text)
		default:
			r.Skip()
		}
	}
}
