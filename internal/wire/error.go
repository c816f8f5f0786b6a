package wire

import "strconv"

// Error is a fault at one place in a JSON text.
type Error struct {
	// Path leads from the top to the value: field names, and "[3]" for items.
	Path    []string
	Problem string
	// Known lists, separated by spaces, the fields that an object has, when the
	// last element of Path is not one of them.
	Known string
}

func (e *Error) Error() string {
	if len(e.Path) == 0 {
		return e.Problem
	}
	return e.Place("") + ": " + e.Problem
}

// Place writes the path below root, as in root.claim.accessModes[0].
func (e *Error) Place(root string) string {
	for _, step := range e.Path {
		if root != "" && (step == "" || step[0] != '[') {
			root += "."
		}
		root += step
	}
	return root
}

// pathAt finds the path to pos. It runs only after an error, so that reading need not track the path.
func pathAt(src string, pos int) []string {
	type level struct {
		list, named bool
		index       int
		key         string
	}
	var open []level
	for i := 0; i < pos; i++ {
		c := src[i]
		if c == '{' || c == '[' {
			open = append(open, level{list: c == '['})
			continue
		}
		if len(open) == 0 {
			if c == '"' {
				break
			}
			continue
		}
		switch top := &open[len(open)-1]; c {
		case '}', ']':
			open = open[:len(open)-1]
		case ',':
			top.index++
			top.named = false
		case '"':
			start := i + 1
			for i++; i < pos && src[i] != '"'; i++ {
				if src[i] == '\\' {
					i++
				}
			}
			if !top.named {
				top.key, top.named = src[start:min(i, pos)], true
			}
		}
	}
	var path []string
	for _, l := range open {
		if l.list {
			path = append(path, "["+strconv.Itoa(l.index)+"]")
		} else if l.named {
			path = append(path, l.key)
		}
	}
	return path
}
