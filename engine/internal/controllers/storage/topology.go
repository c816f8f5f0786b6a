package storage

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// segment is one place where a volume can be: a value for each of a driver's keys.
type segment map[string]string

func (s segment) keys() []string { return slices.Sorted(maps.Keys(s)) }

func (s segment) String() string { return labels.Set(s).String() }

// covers reports whether a node in place is also in s.
func (s segment) covers(place segment) bool {
	for key, value := range s {
		if found, ok := place[key]; !ok || found != value {
			return false
		}
	}
	return true
}

// zone is the value of the first key that ends in "zone". CSI leaves the keys
// to each driver, and that is how drivers name theirs.
func (s segment) zone() string {
	for _, key := range s.keys() {
		if strings.HasSuffix(strings.ToLower(key), "zone") {
			return s[key]
		}
	}
	return ""
}

// sortedSet sorts the segments and removes duplicates. It uses csi-provisioner's order, so that a
// StatefulSet that csi-provisioner began to spread continues in the same zones.
func sortedSet(segments []segment) []segment {
	slices.SortFunc(segments, func(a, b segment) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		theirs := b.keys()
		for i, key := range a.keys() {
			if order := cmp.Or(strings.Compare(key, theirs[i]), strings.Compare(a[key], b[theirs[i]])); order != 0 {
				return order
			}
		}
		return 0
	})
	return slices.CompactFunc(segments, maps.Equal)
}

// maxSegments limits the combinations that a class's allowedTopologies may expand to. No cloud has this many.
const maxSegments = 10_000

func expandTerms(terms []corev1.TopologySelectorTerm) (all []segment, err error) {
	for _, term := range terms {
		partial := []segment{{}}
		for _, requirement := range term.MatchLabelExpressions {
			if len(all)+len(partial)*len(requirement.Values) > maxSegments {
				return nil, fmt.Errorf("allowedTopologies names more than %d combinations", maxSegments)
			}
			var longer []segment
			for _, start := range partial {
				for _, value := range requirement.Values {
					next := maps.Clone(start)
					next[requirement.Key] = value
					longer = append(longer, next)
				}
			}
			partial = longer
		}
		all = append(all, partial...)
	}
	return all, nil
}

// topologyOffHint is for the arguments of a csi-provisioner before 5.0, in which topology was off unless it was asked for.
const topologyOffHint = "If the nodes are to have no topology, give the engine --feature-gates=Topology=false"

// driverTopology is where one driver runs.
type driverTopology struct {
	// registered has the distinct segments of the nodes that run the driver.
	registered []segment
	// chosen is the segment of the scheduler's node; nil under Immediate binding.
	chosen segment
	// err says why chosen could not be found.
	err error
}

// preference returns the segments that a claim's volume may be in, best first.
func (t driverTopology) preference(claim string, allowed []corev1.TopologySelectorTerm, strict bool) ([]segment, error) {
	candidates, err := expandTerms(allowed)
	err = cmp.Or(t.err, err)
	if err != nil {
		return nil, err
	}
	if len(allowed) == 0 {
		candidates = slices.DeleteFunc(slices.Clone(t.registered), func(s segment) bool {
			return t.chosen != nil && !slices.Equal(s.keys(), t.chosen.keys())
		})
	}
	candidates = sortedSet(candidates)
	if t.chosen == nil {
		if len(candidates) == 0 {
			return nil, errors.New("no node has registered the driver with topology keys yet; see kubectl get csinodes. " + topologyOffHint)
		}
		return rotate(candidates, int(spread(claim)%uint32(len(candidates)))), nil
	}
	first := slices.IndexFunc(candidates, func(s segment) bool { return s.covers(t.chosen) })
	switch {
	case first < 0:
		return nil, fmt.Errorf("the chosen node is in %s, which the class does not allow", t.chosen)
	case strict:
		return []segment{t.chosen}, nil
	}
	return rotate(candidates, first), nil
}

func rotate(segments []segment, first int) []segment {
	return slices.Concat(segments[first:], segments[:first])
}

// spread gives consecutive numbers to a StatefulSet's claims, and the same
// number to all the claims of one of its pods.
func spread(claim string) uint32 {
	var ordinal uint64
	if words := strings.Split(claim, "-"); len(words) > 1 {
		if n, err := strconv.ParseUint(words[len(words)-1], 10, 32); err == nil {
			claim, ordinal = words[len(words)-2], n
		}
	}
	hash := fnv.New32()
	hash.Write([]byte(claim))
	return hash.Sum32() + uint32(ordinal)
}

func zonesOf(segments []segment) (zones []string) {
	for _, s := range segments {
		if zone := s.zone(); zone != "" && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones
}

// narrow keeps the segments in zones, in that order, but the chosen node's first.
func (t driverTopology) narrow(segments []segment, zones []string) []segment {
	rank := func(s segment) int {
		if t.chosen != nil && s.covers(t.chosen) {
			return -1
		}
		return slices.Index(zones, s.zone())
	}
	kept := slices.DeleteFunc(slices.Clone(segments), func(s segment) bool { return !slices.Contains(zones, s.zone()) })
	slices.SortStableFunc(kept, func(a, b segment) int { return rank(a) - rank(b) })
	return kept
}

func requirement(preferred []segment) *csi.TopologyRequirement {
	convert := func(segments []segment) (out []*csi.Topology) {
		for _, s := range segments {
			out = append(out, &csi.Topology{Segments: s})
		}
		return out
	}
	return &csi.TopologyRequirement{Requisite: convert(sortedSet(slices.Clone(preferred))), Preferred: convert(preferred)}
}

func affinity(places []*csi.Topology) *corev1.VolumeNodeAffinity {
	var terms []corev1.NodeSelectorTerm
	for _, place := range places {
		var term corev1.NodeSelectorTerm
		for _, key := range segment(place.GetSegments()).keys() {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{
				Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{place.Segments[key]},
			})
		}
		if term.MatchExpressions != nil {
			terms = append(terms, term)
		}
	}
	if terms == nil {
		return nil
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}
