package ledger

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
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
	// Every run that closes asks for its own, and decoding is most of the cost.
	var run []byte
	if query.Run != "" {
		run, _ = json.Marshal(query.Run)
	}
	older, newer := f.receiptPaths()
	for _, path := range []string{older, newer} {
		// So that one who follows the log reads nothing while it is still. File times can be seconds behind.
		if info, err := os.Stat(path); err == nil && info.ModTime().Add(time.Minute).Before(query.Since) {
			continue
		}
		file, _, err := openTrusted(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		lines := bufio.NewScanner(file)
		lines.Buffer(nil, receiptLogSize)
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
