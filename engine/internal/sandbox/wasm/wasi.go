package wasm

import "strings"

// maxOutput is how much of one call's stdout and stderr is kept.
const maxOutput = 16 << 10

// output collects what a guest prints during one call. It keeps the end, since
// a crash comes last.
type output struct{ text []byte }

func (o *output) add(p []byte) {
	o.text = append(o.text, p[max(0, len(p)-maxOutput):]...)
	if len(o.text) > 2*maxOutput {
		o.text = o.text[:copy(o.text, o.text[len(o.text)-maxOutput:])]
	}
}

func (o *output) take() string {
	text := string(o.text[max(0, len(o.text)-maxOutput):])
	o.text = o.text[:0]
	return strings.TrimRight(text, "\n")
}

// headline picks the line that says why a guest died: a Go panic, or else the last.
func headline(printed string) (last string) {
	for last = range strings.SplitSeq(printed, "\n") {
		if strings.HasPrefix(last, "panic: ") || strings.HasPrefix(last, "fatal error: ") {
			break
		}
	}
	return last
}

// clock is the guest's monotonic time. It moves only when the guest reads it or
// sleeps, so a sleep takes no real time and answers cannot depend on real time.
type clock struct{ now int64 }

func (c *clock) read() int64 {
	c.now += 1000
	return c.now
}

func (c *clock) sleep(nanoseconds int64) { c.now += nanoseconds }
