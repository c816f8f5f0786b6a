package main

import (
	"slices"
	"strconv"
	"strings"
)

// The types that take the parameters for performance.
const (
	iopsTypes       = "gp3, gp3a, io1, io2, io2a"
	throughputTypes = "gp3, gp3a"
)

// parameter keeps its key as written, for messages and for removal.
type parameter struct{ key, value string }

func (p parameter) given() bool { return p.key != "" }

// needs reports whether p is given, and so needs one of types in place of volumeType.
func (p parameter) needs(types, volumeType string) bool {
	return p.given() && !slices.Contains(strings.Split(types, ", "), volumeType)
}

func (p parameter) fault(problem string) string {
	return "parameter " + p.key + ": " + strconv.Quote(p.value) + " " + problem
}

// class is the parameters that this module reads.
type class struct {
	volumeType, zone, zones, iopsPerGB, iops, throughput parameter
	// typeOrDefault is the type that the volume gets.
	typeOrDefault parameter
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
		case strings.EqualFold(key, "iops"):
			p = &c.iops
		case strings.EqualFold(key, "throughput"):
			p = &c.throughput
		default:
			continue
		}
		if p.given() {
			return c, "parameters " + p.key + " and " + key + " are the same key; keep one"
		}
		*p = parameter{key, parameters[key]}
	}
	c.typeOrDefault = c.volumeType
	if !c.volumeType.given() {
		c.typeOrDefault = parameter{"type", c.defaultType(defaultType)}
	}
	return c, ""
}

// defaultType is for a class that names none. The in-tree provisioner had neither iops nor
// throughput, so a class that has them was written for the CSI driver, whose default is gp3.
func (c *class) defaultType(configured string) string {
	if c.iops.needs(iopsTypes, configured) || c.throughput.needs(throughputTypes, configured) {
		return "gp3"
	}
	return configured
}

// computesIOPS is true where the in-tree provisioner read iopsPerGB. For later
// types the driver reads it, and knows their limits.
func (c *class) computesIOPS() bool { return c.iopsPerGB.given() && c.typeOrDefault.value == "io1" }

// consumed returns the keys that the driver must not see, sorted.
func (c *class) consumed() (keys []string) {
	for _, p := range []parameter{c.volumeType, c.zone, c.zones} {
		if p.given() {
			keys = append(keys, p.key)
		}
	}
	if c.computesIOPS() {
		keys = append(keys, c.iopsPerGB.key)
	}
	slices.Sort(keys)
	return keys
}

func (c *class) check(types []string) (denial string) {
	volumeType := c.typeOrDefault.value
	switch {
	case !slices.Contains(types, volumeType):
		return c.typeOrDefault.fault("is not one of " + strings.Join(types, ", "))
	case c.zone.given() && c.zones.given():
		return exclusive(c.zone, c.zones)
	case c.iops.needs(iopsTypes, volumeType):
		return wrongType(c.iops, iopsTypes, volumeType)
	case c.iopsPerGB.needs(iopsTypes, volumeType):
		return wrongType(c.iopsPerGB, iopsTypes, volumeType)
	case c.throughput.needs(throughputTypes, volumeType):
		return wrongType(c.throughput, throughputTypes, volumeType)
	case !c.iopsPerGB.given():
	case wholeNumber(c.iopsPerGB.value) == 0:
		return c.iopsPerGB.fault("is not a whole number from 1 to 999999")
	case c.iops.given():
		return exclusive(c.iopsPerGB, c.iops)
	}
	return ""
}

func wrongType(p parameter, types, volumeType string) string {
	return "parameter " + p.key + " needs one of the types " + types + ", not " + volumeType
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
