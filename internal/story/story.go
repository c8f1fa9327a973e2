package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/sdk"
)

// Story is what the receipts say of one run, or of one reconcile.
type Story struct {
	Run ledger.RunID
	ledger.Brief
	Host string
	// Time is that of its last receipt.
	Time     time.Time
	Receipts []core.Receipt
	Children []*Story
}

// Of returns a story for each run that is no other's child, in the order of their last receipts.
func Of(receipts []core.Receipt) (stories []*Story) {
	byRun := map[ledger.RunID]*Story{}
	for _, r := range receipts {
		s := byRun[r.Run]
		if s == nil || r.Run == "" && (r.Time.Sub(s.Time) > 10*time.Second || r.Host != s.Host) {
			s = &Story{Run: r.Run}
			byRun[r.Run], stories = s, append(stories, s)
		}
		s.Receipts, s.Time, s.Host = append(s.Receipts, r), r.Time, r.Host
		s.About, s.Job, s.Parent = cmp.Or(r.About.About, s.About), cmp.Or(r.About.Job, s.Job), cmp.Or(r.About.Parent, s.Parent)
		s.KeptFor, s.Exit, s.Ended = cmp.Or(r.About.KeptFor, s.KeptFor), cmp.Or(r.About.Exit, s.Exit), cmp.Or(r.About.Ended, s.Ended, endedBy(r))
	}
	slices.SortStableFunc(stories, func(a, b *Story) int { return a.Time.Compare(b.Time) })
	return slices.DeleteFunc(stories, func(s *Story) bool {
		parent := byRun[s.Parent]
		if s.Parent == "" || parent == nil || slices.Contains(s.Family(), parent) {
			return false
		}
		parent.Children = append(parent.Children, s)
		return true
	})
}

// endedBy reads why a run ended from a receipt that has no brief, as the first release's have none.
func endedBy(r core.Receipt) ledger.Reason {
	if _, isOther := advice[r.Reason]; isOther || r.Outcome == ledger.Spared {
		return ""
	}
	return r.Reason
}

// Family returns the story and those of its descendants.
func (s *Story) Family() []*Story {
	family := []*Story{s}
	for _, child := range s.Children {
		family = append(family, child.Family()...)
	}
	return family
}

// Items has the last word on each thing.
func (s *Story) Items() (items []Item) {
	type thing struct {
		backend string
		ref     sdk.Ref
	}
	for _, r := range s.Receipts {
		items = append(items, ItemsOf(r)...)
	}
	var last []Item
	for _, words := range group.By(items, func(i Item) thing { return thing{i.Backend, i.Ref} }) {
		// Racing removers can leave another word after the one that removed it.
		if i := slices.IndexFunc(words, func(i Item) bool { return i.Outcome == ledger.Removed }); i >= 0 {
			words = words[:i+1]
		}
		last = append(last, words[len(words)-1])
	}
	return last
}

// Lines tells what became of the run's things, and of a record that could not be finished.
func (s *Story) Lines() []string { return s.lines(s.Items()) }

func (s *Story) failures() []string {
	return s.lines(slices.DeleteFunc(s.Items(), func(i Item) bool { return i.Outcome != ledger.Failed && i.Reason != ledger.InDoubt }))
}

func (s *Story) lines(items []Item) (lines []string) {
	for _, line := range Lines(items, "") {
		lines = append(lines, line.Text)
	}
	for _, words := range group.By(s.Receipts, func(r core.Receipt) [2]string { return [2]string{r.Backend, r.Endpoint} }) {
		words = slices.DeleteFunc(words, func(r core.Receipt) bool { return r.Name != "" && r.Outcome != ledger.Recorded })
		for i, r := range words {
			switch isLast := i == len(words)-1; {
			case r.Outcome == ledger.Recorded:
				lines = append(lines, r.Detail)
			case r.Outcome == ledger.Incomplete && isLast && r.Detail != "":
				lines = append(lines, fmt.Sprintf("could not finish at %s: %s", r.Backend, r.Detail))
			case r.Outcome == ledger.Cleaned:
				lines = append(lines, strings.TrimSuffix("gave up the record: "+r.Detail, ": "))
			}
		}
	}
	return lines
}

// Title names a run: `7daac6d0 shop "docker compose up" in ~/shop`.
func Title(id ledger.RunID, b ledger.Brief) string {
	title := strings.TrimSpace(Short(id) + " " + cmp.Or(b.Name, b.Job))
	if b.Command != "" {
		title += ` "` + b.Command + `"`
	}
	if b.Folder != "" {
		title += " in " + Folder(b.Folder)
	}
	return title
}

func (s *Story) removalReason() ledger.Reason {
	if i := slices.IndexFunc(s.Receipts, func(r core.Receipt) bool { return r.Outcome != ledger.Spared }); i >= 0 {
		return s.Receipts[i].Reason
	}
	return ""
}

// Headline names the run, and says how it ended.
func (s *Story) Headline() string {
	if s.Run == "" && s.removalReason() == ledger.Unowned {
		return "reaper scan --remove"
	} else if s.Run == "" {
		return "reaper reconcile, of what was " + string(cmp.Or(s.removalReason(), ledger.Unbound))
	}
	return strings.TrimSpace(Title(s.Run, s.Brief) + " " + Ending(s.Brief))
}
