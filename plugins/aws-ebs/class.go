package main

import (
	"slices"
	"strconv"
	"strings"
)

// parameter keeps its key as written, for messages and for removal.
type parameter struct{ key, value string }

func (p parameter) given() bool { return p.key != "" }

func (p parameter) fault(problem string) string {
	return "parameter " + p.key + ": " + strconv.Quote(p.value) + " " + problem
}

// class is the parameters that this module reads.
type class struct {
	volumeType, zone, zones, iopsPerGB, iops parameter
	// consumed are the keys that the driver must not see, sorted.
	consumed []string
}

func readClass(parameters map[string]string, defaultType string) (c class, denial string) {
	keys := make([]string, 0, 8)
	for key := range parameters {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		var p *parameter
		switch {
		case strings.EqualFold(key, "type"):
			p = &c.volumeType
		case strings.EqualFold(key, "zone"):
			p = &c.zone
		case strings.EqualFold(key, "zones"):
			p = &c.zones
		case strings.EqualFold(key, "iopsPerGB"):
			p = &c.iopsPerGB
		case strings.EqualFold(key, "iops") && !c.iops.given():
			c.iops.key = key
			continue
		default:
			continue
		}
		if p.given() {
			return c, "parameters " + p.key + " and " + key + " are the same key; keep one"
		}
		*p, c.consumed = parameter{key, parameters[key]}, append(c.consumed, key)
	}
	if !c.volumeType.given() {
		c.volumeType = parameter{"type", defaultType}
	}
	return c, ""
}

func (c *class) check(types []string) (denial string) {
	switch {
	case !slices.Contains(types, c.volumeType.value):
		return c.volumeType.fault("is not one of " + strings.Join(types, ", "))
	case c.zone.given() && c.zones.given():
		return exclusive(c.zone, c.zones)
	case !c.iopsPerGB.given():
	case c.volumeType.value != "io1":
		return "parameter " + c.iopsPerGB.key + " needs type io1, not " + c.volumeType.value
	case wholeNumber(c.iopsPerGB.value) == 0:
		return c.iopsPerGB.fault("is not a whole number from 1 to 999999")
	case c.iops.given():
		return exclusive(c.iopsPerGB, c.iops)
	}
	return ""
}

func exclusive(a, b parameter) string {
	return "parameters " + a.key + " and " + b.key + " exclude each other"
}

// wholeNumber is 0 unless text is 1 to 999999, which no size can make overflow.
func wholeNumber(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || text[0] < '1' || len(text) > 6 {
		return 0
	}
	return n
}
