//go:build node

package chart

import (
	"regexp"
	"sync/atomic"
)

// cutOffAllowance is for a known fault of the previous release. When one of its pods stops, it closes the API server's
// idle connections without notice. A webhook call that starts at that moment fails, and so does its create.
type cutOffAllowance struct {
	w    world
	left atomic.Int32
}

func (w world) allowCutOffs(count int32) *cutOffAllowance {
	a := &cutOffAllowance{w: w}
	a.left.Store(count)
	return a
}

// filter returns nil in place of the error of a call that was cut off, while the allowance lasts.
func (a *cutOffAllowance) filter(err error) error {
	cutOff := regexp.MustCompile(`failed calling webhook .*(EOF|broken pipe|connection reset by peer|closed (network|idle) connection)$`)
	if err == nil || !cutOff.MatchString(err.Error()) {
		return err
	}
	if a.left.Add(-1) < 0 {
		return err
	}
	a.w.t.Logf("a stopping pod cut off a call: %v", err)
	return nil
}
