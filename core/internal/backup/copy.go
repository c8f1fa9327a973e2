// Package backup keeps a live run's files in memory, and puts them back if the cache folder is wiped.
package backup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/sharing"
)

// wipeLength is how long after a file has gone the rest of a wipe may still follow.
const wipeLength = time.Second

// copied is the files of one run. A watchdog of another release may read it, so fields are only added.
type copied struct {
	Run ledger.RunID `json:"run"`
	// Stamp tells a run that was wiped from one that was reaped: see [Keeper.stamp].
	Stamp string `json:"stamp"`
	// Restamped is when the stamp was last found to be new.
	Restamped time.Time `json:"restamped,omitzero"`
	// Local are the files that serve the ledger's, such as the records of trees.
	Local  []file `json:"local"`
	Ledger []file `json:"ledger"`

	// seen holds how each path looked, or nil, just before it was read.
	seen map[string]fs.FileInfo
}

type file struct {
	Path string `json:"path"`
	Data []byte `json:"data"`

	// missedAt is when it was first found to have gone.
	missedAt time.Time
}

// take copies a run, of which last is the copy before, or nil. If names have been dropped since, no list
// that has gone is kept: put back, its names would take whatever has them next.
func (k *Keeper) take(id ledger.RunID, last *copied, dropped bool) (c *copied, err error) {
	last = cmp.Or(last, &copied{})
	lastLedger := last.Ledger
	if dropped {
		lastLedger = nil
	}
	c = &copied{Run: id, seen: map[string]fs.FileInfo{}}
	if c.Stamp, err = k.stamp(id); err != nil {
		return nil, err
	}
	if c.Restamped = last.Restamped; last.Stamp != "" && last.Stamp != c.Stamp && !k.Simulated {
		c.Restamped = time.Now()
	}
	c.see(k.stampPath())
	var local []string
	if k.shared {
		// By these a shared ledger knows which records this machine has written.
		folders, _ := os.ReadDir(filepath.Join(k.cacheDir, "reaper", "recorded"))
		for _, folder := range folders {
			dir := filepath.Join(k.cacheDir, "reaper", "recorded", folder.Name(), string(id))
			c.see(dir)
			vouchers, _ := os.ReadDir(dir)
			for _, voucher := range vouchers {
				local = append(local, filepath.Join(dir, voucher.Name()))
			}
		}
	}
	c.see(k.files.Paths(ledger.Run{ID: id})...)
	run, err := k.files.Get(context.Background(), id)
	switch {
	case k.shared && errors.Is(err, ledger.ErrNotFound): // It has had no tree.
	case err != nil:
		return nil, err
	case run.Flaw != nil:
		return nil, run.CheckWhole()
	default:
		if c.Ledger, err = c.read(k.files.Paths(run), lastLedger); err != nil {
			return nil, err
		}
	}
	for _, record := range slices.DeleteFunc(slices.Clone(run.Records), func(r ledger.Record) bool { return !decide.IsTrees(r) }) {
		entries, err := k.files.Entries(context.Background(), run, record)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			local = append(local, contain.RecordPath(k.cacheDir, entry.Name))
		}
	}
	for _, f := range last.Local {
		if !slices.Contains(local, f.Path) {
			local = append(local, f.Path)
		}
	}
	if c.Local, err = c.read(local, last.Local); err == nil && k.isWiped(c) {
		err = errors.New("the cache folder was wiped while it was read")
	}
	return c, err
}

func (c *copied) see(paths ...string) {
	for _, path := range paths {
		if _, seen := c.seen[path]; !seen {
			c.seen[path], _ = os.Lstat(path)
		}
	}
}

// read keeps a file that has just gone for a moment longer: a list goes when it is emptied, but a
// wipe too takes one file at a time.
func (c *copied) read(paths []string, last []file) (files []file, err error) {
	for _, path := range paths {
		if c.see(path); c.seen[path] == nil {
			if i := slices.IndexFunc(last, func(f file) bool { return f.Path == path }); i >= 0 && !last[i].isLongGone() {
				files = append(files, file{path, last[i].Data, cmp.Or(last[i].missedAt, time.Now())})
			}
			continue
		}
		if !c.seen[path].Mode().IsRegular() {
			continue
		}
		data, err := sharing.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file{Path: path, Data: data})
	}
	return files, nil
}

func (f file) isLongGone() bool { return !f.missedAt.IsZero() && time.Since(f.missedAt) > wipeLength }

func (c *copied) files() []file { return slices.Concat(c.Local, c.Ledger) }

func (c *copied) isStale() bool {
	for path, was := range c.seen {
		now, _ := os.Lstat(path)
		if (now == nil) != (was == nil) || now != nil && (now.Size() != was.Size() || !now.ModTime().Equal(was.ModTime())) {
			return true
		}
	}
	return slices.ContainsFunc(c.files(), file.isLongGone)
}
