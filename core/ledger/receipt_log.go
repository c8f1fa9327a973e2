package ledger

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/sharing"
)

const (
	// receiptLogSize bounds each of the two files that hold receipts.
	receiptLogSize = 8 << 20
	receiptsLock   = ".receipts"
	// receiptLag is how far a receipt's place in the log, or the log's own time, can be from the receipt's time.
	receiptLag = time.Minute
)

func (f *Files) receiptPaths() (older, newer string) {
	return filepath.Join(f.dir, "reaper", "receipts.1.ndjson"), filepath.Join(f.dir, "reaper", "receipts.ndjson")
}

// WriteReceipts implements [Store].
func (f *Files) WriteReceipts(ctx context.Context, receipts []Receipt) error {
	for len(receipts) > 0 {
		var lines bytes.Buffer
		for encoder := json.NewEncoder(&lines); len(receipts) > 0 && lines.Len() < receiptLogSize/8; receipts = receipts[1:] {
			if err := encoder.Encode(receipts[0]); err != nil {
				return err
			}
		}
		if err := f.reaping(ctx, receiptsLock, func() error { return writeFailure(f.appendReceipts(lines.Bytes())) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) appendReceipts(lines []byte) error {
	older, newer := f.receiptPaths()
	if info, err := os.Stat(newer); err == nil && info.Size()+int64(len(lines)) > receiptLogSize {
		if err := sharing.Retry(func() error { return os.Rename(newer, older) }); err != nil {
			return err
		}
	}
	file, info, err := openTrusted(newer, os.O_RDWR|os.O_CREATE)
	// A log that cannot be used must not keep every run in the ledger.
	if isBadFile(err) && os.Rename(newer, newer+".refused-"+rand.Text()) == nil {
		file, info, err = openTrusted(newer, os.O_RDWR|os.O_CREATE)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	var last [1]byte
	if _, err := file.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...) // The last writer was cut short.
	}
	if _, err := file.WriteAt(lines, info.Size()); err != nil {
		return err
	}
	if err := file.Sync(); err != nil || info.Size() > 0 {
		return err
	}
	return durable.SyncFolder(filepath.Dir(newer))
}

// Receipts implements [Store]. It passes over a line that a killed writer left torn.
func (f *Files) Receipts(_ context.Context, query ReceiptQuery) ([]Receipt, error) {
	var receipts []Receipt
	quoted, _ := json.Marshal(query.Run)
	run := quoted[1 : len(quoted)-1] // A line without it need not be decoded.
	older, newer := f.receiptPaths()
	for _, path := range []string{older, newer} {
		// So that one who follows the log reads nothing while it is still.
		if info, err := os.Stat(path); err == nil && info.ModTime().Add(receiptLag).Before(query.Since) {
			continue
		}
		file, info, err := openTrusted(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		lines := linesFrom(file, startOf(file, info.Size(), query))
		for lines.Scan() {
			var receipt Receipt
			if bytes.Contains(lines.Bytes(), run) && json.Unmarshal(lines.Bytes(), &receipt) == nil && receipt.Outcome != "" && query.matches(receipt) {
				receipts = append(receipts, receipt)
			}
		}
		if err := errors.Join(lines.Err(), file.Close()); err != nil {
			return nil, withPath(path, err)
		}
	}
	return receipts, nil
}

func linesFrom(file *os.File, offset int64) *bufio.Scanner {
	lines := bufio.NewScanner(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	lines.Buffer(nil, receiptLogSize)
	return lines
}

// startOf passes over what is too old for a query about one run, which every run makes as it closes.
func startOf(file *os.File, size int64, query ReceiptQuery) int64 {
	for back := int64(64 << 10); back < size && query.Run != ""; back *= 4 {
		lines := linesFrom(file, size-back)
		lines.Scan() // It is a part of one.
		var next Receipt
		if lines.Scan() && json.Unmarshal(lines.Bytes(), &next) == nil && next.Time.Add(receiptLag).Before(query.Since) {
			return size - back
		}
	}
	return 0
}
