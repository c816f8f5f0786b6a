// Package pairs measures the engine and a peer in turn, and prints the comparison.
// A machine's speed drifts by more than most differences, so only ratios from one run mean much.
package pairs

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Rounds is the number of times that each side runs.
const Rounds = 5

// Side is one of the programs that are compared.
type Side struct {
	Name string
	// Run returns its figures, by what they measure, and a result that every side must agree on.
	Run func() (figures map[string]float64, result string)
}

// Compare runs the sides in turn. It prints each figure's median and range, and
// its ratio to the first side's. It returns the medians, by side and figure.
func Compare(b *testing.B, rounds int, sides ...Side) []map[string]float64 {
	b.Helper()
	all := make([]map[string][]float64, len(sides))
	for round := range rounds {
		results := make([]string, len(sides))
		for turn := range sides {
			// Each round begins with another side, so that none always follows the same one.
			i := (turn + round) % len(sides)
			var figures map[string]float64
			figures, results[i] = sides[i].Run()
			if all[i] == nil {
				all[i] = map[string][]float64{}
			}
			for name, value := range figures {
				all[i][name] = append(all[i][name], value)
			}
		}
		for i, result := range results {
			if result != results[0] {
				b.Fatalf("%s (-) and %s (+) differ:\n%.4000s", sides[0].Name, sides[i].Name, cmp.Diff(results[0], result))
			}
		}
	}
	medians := make([]map[string]float64, len(sides))
	fmt.Printf("\n%s, %d rounds\n", b.Name(), rounds)
	for i, side := range sides {
		medians[i] = map[string]float64{}
		for _, name := range slices.Sorted(maps.Keys(all[i])) {
			values := slices.Sorted(slices.Values(all[i][name]))
			medians[i][name] = values[len(values)/2]
			fmt.Printf("  %-26s %-14s %9.4g  (%.4g to %.4g)", side.Name, name, medians[i][name], values[0], values[len(values)-1])
			if peer := medians[0][name]; i > 0 && peer > 0 {
				fmt.Printf("  ratio %.3g", medians[i][name]/peer)
			}
			fmt.Println()
		}
	}
	b.ReportMetric(0, "ns/op")
	return medians
}
