package wire

// List reads a list. The result is never nil: an empty list is a value.
func List[T any](r *Reader, item func(*Reader) T) []T {
	items := make([]T, 0, 4)
	for more := r.Open('['); more; more = r.More(']') {
		items = append(items, item(r))
	}
	return items
}

// Map reads an object whose keys are data. The result is never nil.
func Map[T any](r *Reader, value func(*Reader) T) map[string]T {
	m := map[string]T{}
	for key, ok := r.Member('{'); ok; key, ok = r.Member(',') {
		m[key] = value(r)
	}
	return m
}

// ReusedTextMap is Map of Text, but its result lasts only until Reset. Making
// maps is a quarter of a Go guest's time.
func (r *Reader) ReusedTextMap() map[string]string {
	const small = 8 // a map that grew past this is slow to clear
	if r.mapsInUse == len(r.maps) {
		r.maps = append(r.maps, nil)
	}
	m := r.maps[r.mapsInUse]
	if m == nil || len(m) > small {
		m = map[string]string{}
		r.maps[r.mapsInUse] = m
	} else if len(m) > 0 {
		clear(m)
	}
	r.mapsInUse++
	for key, ok := r.Member('{'); ok; key, ok = r.Member(',') {
		m[key] = r.Text()
	}
	return m
}
