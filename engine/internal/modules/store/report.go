package store

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

const (
	// maxReport is what the API server allows for all of an object's annotations, less some room for those of others.
	maxReport = 252 << 10
	// maxUnpackedReport is several times what the longest lines of all modules take.
	maxUnpackedReport = 32 << 20
	// A message in a packed report is cut to the longest of these lengths that fits, halving each time.
	longestMessage, shortestMessage = 1024, 16
)

// storedReport is a report as a Lease holds it.
type storedReport struct {
	status.Report
	// Packed replaces Modules if those do not fit. It is their abbreviated form, as JSON, compressed with zstd.
	// An engine that does not know this field reads the rest, and sees a replica that has loaded no module yet.
	Packed []byte `json:"packedModules,omitempty"`
}

// encodeReport returns at most maxReport bytes. It gives up as little as it can: first the plain
// form, then the middles of messages, and last the lines of some modules, which then stay Pending.
func encodeReport(report status.Report) string {
	report.Version = formatVersion
	text := encode(storedReport{Report: report})
	for limit := longestMessage; len(text) > maxReport && limit >= shortestMessage; limit /= 2 {
		text = encodePacked(report, limit)
	}
	// The limit on modules keeps a report from coming this far, unless more than that many have served.
	for len(text) > maxReport && len(report.Modules) > 0 {
		names := slices.Sorted(maps.Keys(report.Modules))
		report.Modules = maps.Clone(report.Modules)
		for _, name := range names[len(names)*3/4:] {
			delete(report.Modules, name)
		}
		text = encodePacked(report, shortestMessage)
	}
	return text
}

func encodePacked(report status.Report, messageLimit int) string {
	const smallest = false
	lines := encode(report.Abbreviate(messageLimit))
	report.Modules = map[string]status.ModuleReport{}
	return encode(storedReport{Report: report, Packed: artifact.Compress([]byte(lines), smallest)})
}

// decodeReport returns as much as it can read. A damaged report serves no point, and is soon renewed.
func decodeReport(text string) status.Report {
	var stored storedReport
	if json.Unmarshal([]byte(text), &stored) != nil || stored.Packed == nil {
		return stored.Report
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxUnpackedReport))
	if err != nil {
		return stored.Report
	}
	defer decoder.Close()
	lines, err := decoder.DecodeAll(stored.Packed, nil)
	if err == nil {
		stored.Abbreviated = json.Unmarshal(lines, &stored.Modules) == nil
	}
	return stored.Report
}
