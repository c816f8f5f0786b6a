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
