package journal

import (
	"bytes"
	"context"
	"fmt"
	"io"
)

const (
	block = 64 << 10
	// Chunk is the most that one command reads, and so bounds the memory and the time of a call.
	Chunk = 16 << 20
)

// Copy writes the bytes from one offset of a stream up to another, and returns how far it got.
// However slow w is, no call to the sandbox waits for it.
func (j Journal) Copy(ctx context.Context, w io.Writer, stream Stream, from, to int64) (reached int64, err error) {
	var chunk bytes.Buffer
	for from < to {
		// dd seeks, where BusyBox's tail would read its way to the offset.
		start := from / block * block
		size := min(to-start, Chunk)
		blocks := (size + block - 1) / block
		read := assign("job_file", j.path(stream)) + fmt.Sprintf(`exec dd if="$job_file" bs=%d skip=%d count=%d`, block, start/block, blocks)
		chunk.Reset()
		chunk.Grow(int(blocks * block))
		if err := j.run(ctx, sh(read), &chunk); err != nil {
			return from, err
		}
		if int64(chunk.Len()) < size {
			return from, fmt.Errorf("%s ended at byte %d, and not at %d: %w", j.path(stream), start+int64(chunk.Len()), to, io.ErrUnexpectedEOF)
		}
		n, err := w.Write(chunk.Bytes()[from-start : size])
		if from += int64(n); err != nil {
			return from, err
		}
	}
	return from, nil
}
