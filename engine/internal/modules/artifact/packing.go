package artifact

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// ZstdSuffix ends the name of a file that Compress packed.
const ZstdSuffix = ".zst"

const gzipSuffix = ".gz"

func cutPacking(name string) (plain, suffix string) {
	for _, suffix := range []string{ZstdSuffix, gzipSuffix} {
		if strings.HasSuffix(strings.ToLower(name), suffix) {
			return name[:len(name)-len(suffix)], suffix
		}
	}
	return name, ""
}

// unpack decompresses content. It stops just past limit bytes, whatever size the stream declares.
func unpack(content []byte, suffix string, limit int) (out []byte, err error) {
	switch suffix {
	case ZstdSuffix:
		var r *zstd.Decoder
		r, err = zstd.NewReader(bytes.NewReader(content), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize))
		if err == nil {
			defer r.Close()
			out, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
		}
	case gzipSuffix:
		var r *gzip.Reader
		r, err = gzip.NewReader(bytes.NewReader(content))
		if err == nil {
			out, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
		}
	default:
		out = content
	}
	if len(out) > limit || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, fmt.Errorf("too large: a module may be %d MiB unpacked", MaxSize>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be unpacked; it is truncated, or not a %s file: %w", suffix, err)
	}
	return out, nil
}

// Compress packs content with zstd. If smallest is set, it favours size over speed.
// The same content gives the same bytes.
func Compress(content []byte, smallest bool) []byte {
	level := zstd.SpeedDefault
	if smallest {
		level = zstd.SpeedBestCompression
	}
	// NewWriter fails only for invalid options, and these are valid.
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	return w.EncodeAll(content, nil)
}
