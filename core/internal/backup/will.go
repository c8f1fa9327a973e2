package backup

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"

	"github.com/reaper/reaper/core/ledger"
)

// will is the copies, as lines of JSON in a file. A header says where the latest lie. It is written
// last, and they never overlap the ones before, so a kill at any moment leaves one or the other.
type will struct {
	file   *os.File
	lines  map[ledger.RunID][]byte
	latest header
}

type header struct{ Offset, Size int64 }

const headerSize = 16

func newWill() *will {
	file, err := namelessFile()
	if err != nil {
		return nil
	}
	return &will{file: file, lines: map[ledger.RunID][]byte{}, latest: header{Offset: headerSize}}
}

// set replaces a run's copy, or with nil drops it.
func (w *will) set(id ledger.RunID, c *copied) {
	if w == nil {
		return
	}
	if delete(w.lines, id); c != nil {
		w.lines[id], _ = json.Marshal(c) // It has only strings and bytes.
	}
	var data []byte
	for _, line := range w.lines {
		data = append(append(data, line...), '\n')
	}
	next := header{Offset: headerSize, Size: int64(len(data))}
	if next.Offset+next.Size > w.latest.Offset {
		next.Offset = w.latest.Offset + w.latest.Size
	}
	if _, err := w.file.WriteAt(data, next.Offset); err != nil {
		next = header{Offset: headerSize} // None is safer than an old one.
	}
	if binary.Write(io.NewOffsetWriter(w.file, 0), binary.LittleEndian, next) == nil {
		w.latest = next
	}
}

func readWill(file *os.File) (copies []*copied) {
	var latest header
	if binary.Read(io.NewSectionReader(file, 0, headerSize), binary.LittleEndian, &latest) != nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, latest.Offset, latest.Size))
	for line := range bytes.Lines(data) {
		if c := new(copied); json.Unmarshal(line, c) == nil {
			copies = append(copies, c)
		}
	}
	return copies
}
