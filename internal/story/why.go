package story

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Knowledge is all that a question can be answered from.
type Knowledge struct {
	// Runs have been surveyed.
	Runs     []core.RunStatus
	Receipts []core.Receipt
	Unowned  map[core.Target][]core.Group
}

// Answer says why something is still here, or why it went.
type Answer struct {
	Found bool `json:"found"`
	// Runs are those that are, or have, what was asked about. Receipts are the latest on it.
	Runs     []core.RunStatus `json:"runs"`
	Receipts []core.Receipt   `json:"receipts"`
	Lines    []string         `json:"explanation"`
	// Unheard are the failures of backends whose word could change the answer.
	Unheard []string `json:"unheard,omitempty"`

	// isElsewhere means that part of some run can be listed only on another host.
	isElsewhere bool
}

// HangsOnABackend reports whether one that was not heard could change the answer.
func (a *Answer) HangsOnABackend() bool {
	isInDoubt := func(run core.RunStatus) bool { return run.Verdict == core.Over && len(unheard(run)) > 0 }
	return len(a.Unheard) > 0 || slices.ContainsFunc(a.Runs, isInDoubt)
}

// hasSeenAll is what it takes to deny that a run has something.
func (a *Answer) hasSeenAll() bool { return !a.isElsewhere && len(a.Unheard) == 0 }

func (a *Answer) say(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); line != "" {
		a.Lines = append(a.Lines, line)
	}
}

// Why answers from the present if it can, and else from the past.
func (k Knowledge) Why(word string) Answer {
	a := Answer{Runs: []core.RunStatus{}, Receipts: []core.Receipt{}, isElsewhere: slices.ContainsFunc(k.Runs, isPartlyElsewhere)}
	var stories []*Story
	for _, root := range Of(k.Receipts) {
		stories = append(stories, root.Family()...)
	}
	for _, run := range k.Runs {
		// Until it has settled, a run that is over still selects what it has given to its keeper.
		isKeeper := func(other core.RunStatus) bool { return other.KeptFor == run.ID && len(meant(Owned(other), word)) > 0 }
		if run.Verdict != core.Over || !slices.ContainsFunc(k.Runs, isKeeper) {
			a.present(run, word, stories)
		}
	}
	if len(a.Lines) == 0 {
		if a.unowned(k.Unowned, word); len(a.Lines) == 0 {
			a.Unheard = unheard(k.Runs...)
		}
		slices.SortStableFunc(stories, func(a, b *Story) int { return a.Time.Compare(b.Time) })
		a.past(stories, word)
	}
	if a.Found = len(a.Lines) > 0; !a.Found {
		a.absent(k, word)
	}
	if len(a.Unheard) > 0 {
		a.say("This leaves out what runs have on backends that could not be listed:")
	}
	for _, failure := range a.Unheard {
		a.say("  %s", failure)
	}
	return a
}

func unheard(runs ...core.RunStatus) (failures []string) {
	for _, run := range runs {
		for _, record := range run.Records {
			if record.Error != "" {
				failures = append(failures, record.Backend+": "+record.Error)
			}
		}
	}
	slices.Sort(failures)
	return slices.Compact(failures)
}

func isPartlyElsewhere(run core.RunStatus) bool {
	return slices.ContainsFunc(run.Records, func(record core.RecordStatus) bool { return record.WaitingFor != "" })
}

func (a *Answer) absent(k Knowledge, word string) {
	if !a.hasSeenAll() {
		a.say("reaper cannot tell whether a run has %q. No receipt names it, so reaper has not removed it lately.", word)
		if a.isElsewhere {
			a.say("Some runs are on other hosts, and only those can list what is local to them. Ask there too.")
		}
		return
	}
	a.say("No run has %q, and no receipt names it, so reaper has not removed it lately.", word)
	if len(k.Unowned) == 0 {
		a.say("If it is still there, no run owns it. Name its backend to look, as in `reaper why -b docker NAME`.")
	}
}

func isMeant(ref sdk.Ref, word string) bool {
	const shortID = 12
	id := strings.TrimPrefix(cmp.Or(ref.ID, ref.Name), "sha256:")
	return ref.Is(word) || len(word) >= shortID && isDigest(id) && strings.HasPrefix(id, word) || isShortFor(ref, word)
}

// isShortFor takes web or deploy/web for a cluster's deployments.apps/shop/web.
func isShortFor(ref sdk.Ref, word string) bool {
	kind, rest, hasKind := strings.Cut(word, "/")
	if !hasKind {
		kind, rest = "", word
	}
	return strings.HasPrefix(ref.ID, ref.Name+"/") && strings.HasPrefix(ref.Name, kind) && strings.HasSuffix(ref.Name, "/"+rest)
}

func meant(items []Item, word string) []Item {
	return slices.DeleteFunc(items, func(i Item) bool { return !isMeant(i.Ref, word) })
}

func (a *Answer) present(run core.RunStatus, word string, stories []*Story) {
	title, owned := Title(run.ID, run.Brief()), Owned(run)
	switch items := meant(slices.Clone(owned), word); {
	case run.Brief().Answers(run.ID, word):
		failures := unheard(run)
		if len(owned) == 0 && (len(failures) > 0 || isPartlyElsewhere(run)) {
			a.say("Run %s is still here.", title)
		} else {
			a.say("Run %s is still here, and owns %s.", title, cmp.Or(Phrase(owned), "nothing"))
		}
		if run.Verdict != core.Over { // Else they are among its obstacles.
			a.Unheard = append(a.Unheard, failures...)
		}
	case len(items) > 0:
		a.say("The %s %s is still here, because run %s has it.", items[0].Noun(), items[0].Label(), title)
	default:
		return
	}
	a.Runs = append(a.Runs, run)
	if run.Verdict == core.Alive && run.KeptFor != "" {
		a.say("That run keeps what run %s left, until %s.", Short(run.KeptFor), Clock(run.Deadline))
		a.say("To end it now: reaper end %[1]s. For more time: reaper extend %[1]s 1h", Short(run.ID))
		return
	}
	if run.Verdict != core.Over {
		advice := Explain(run.Reason, run.ID)
		a.say("That run is not over: %s (%s).", cmp.Or(advice.Why, string(run.Reason)), run.Evidence)
		a.say("%s", advice.Next)
		return
	}
	obstacles := Obstacles(run, stories)
	if len(obstacles) == 0 && AwaitsOwner(run) {
		a.say("That run %s, and is reaped.", Ending(run.Brief()))
		a.say("It stays listed until its owner has gone, since an owner can still create (%s).", run.Evidence)
		a.say("After that its watchdog forgets it, or the next sweep does.")
		return
	}
	a.say("That run %s, and is not reaped yet.", Ending(run.Brief()))
	for _, obstacle := range obstacles {
		a.say("  %s", obstacle)
	}
	if a.say("To try now: reaper sweep"); len(obstacles) > 0 {
		a.say("To give up what cannot be removed: reaper end --force %s", Short(run.ID))
	}
}

// Obstacles says what is known to keep a run that is over from being reaped.
func Obstacles(run core.RunStatus, stories []*Story) (lines []string) {
	for _, record := range run.Records {
		if record.WaitingFor != "" {
			lines = append(lines, fmt.Sprintf("only host %s can reach its %s", record.WaitingFor, record.Backend))
		} else if record.Error != "" {
			lines = append(lines, record.Backend+": "+record.Error)
		}
	}
	if i := slices.IndexFunc(stories, func(s *Story) bool { return s.Run == run.ID }); i >= 0 {
		lines = append(lines, stories[i].failures()...)
	}
	return lines
}

func (a *Answer) unowned(unowned map[core.Target][]core.Group, word string) {
	for _, target := range slices.Sorted(maps.Keys(unowned)) {
		for _, group := range unowned[target] {
			if i := slices.IndexFunc(group.Resources, func(r sdk.Resource) bool { return isMeant(r.Ref, word) }); i >= 0 {
				item := Item{Backend: target.BackendName(), Ref: group.Resources[i].Ref}
				a.say("The %s %s is still here, because no run owns it.", item.Noun(), item.Label())
				a.say("`reaper scan -b %s` lists it in the group %s, which --remove removes.", target, group.Name)
			}
		}
	}
}

// past tells the last story that has to do with a word.
func (a *Answer) past(all []*Story, word string) {
	stories := slices.DeleteFunc(slices.Clone(all), func(s *Story) bool { return !s.Answers(s.Run, word) && len(meant(s.Items(), word)) == 0 })
	if len(stories) == 0 {
		return
	}
	s := stories[len(stories)-1]
	if s.Answers(s.Run, word) {
		a.Receipts = s.Receipts
		a.say("Run %s, %s.", s.Headline(), When(s.Time))
		for _, line := range s.Lines() {
			a.say("  %s", line)
		}
		if len(stories) > 1 {
			a.say("It is the last of %d: `reaper log --run` tells of them all.", len(stories))
		}
		return
	}
	item := meant(s.Items(), word)[0]
	// A run that has inherited it lists only its id, and so that is all that it can say of one that has gone.
	for _, later := range all {
		if found := meant(later.Items(), item.ID); len(found) > 0 && item.Kind != Process && item.Outcome == ledger.Spared && !later.Time.Before(s.Time) {
			found[0].Ref = item.Ref
			s, item, word = later, found[0], item.ID
		}
	}
	a.Receipts = slices.DeleteFunc(slices.Clone(s.Receipts), func(r core.Receipt) bool { return len(meant(ItemsOf(r), word)) == 0 })
	a.fate(item, s, When(a.Receipts[len(a.Receipts)-1].Time))
}

func (a *Answer) fate(item Item, s *Story, when string) {
	subject, advice := "The "+item.Noun()+" "+item.Label(), Explain(item.Reason, s.Run)
	if item.Kind == Process {
		subject = fmt.Sprintf("The process %s (pid %s)", item.Name, item.ID)
	}
	isHandedOn := item.Reason == ledger.HandedOver || item.Reason == ledger.Lingering
	switch {
	case item.Outcome == ledger.Removed && advice.Why != "":
		a.say("%s was removed %s, because %s.", subject, when, advice.Why)
	case item.Outcome == ledger.Removed:
		a.say("%s was removed %s, because its run was over.", subject, when)
		advice.Next = "To keep one, disown it with `reaper release --keep`. To keep it for a while, use --keep-on-failure or --linger."
		if item.Kind == Process {
			advice.Next = "To leave one running, give `reaper run` --spare with its name."
		}
	case item.Outcome == ledger.AlreadyGone:
		a.say("%s was already gone when reaper looked, %s. Something else removed it, or it was never made.", subject, when)
	case item.Outcome == ledger.Failed:
		a.say("%s could not be removed %s: %s.", subject, when, item.Why())
		advice.Next = "No run lists it now. If it is still there, `reaper scan` lists it."
	case isHandedOn && !a.hasSeenAll():
		a.say("%s was handed to another run %s, which may still have it.", subject, when)
		advice.Next = ""
	case isHandedOn:
		a.say("%s was handed to another run %s, but no run has it now.", subject, when)
		advice.Next = "If it is still there, `reaper scan` lists it."
	default:
		a.say("%s was left %s: %s.", subject, when, item.Why())
	}
	if s.Run != "" {
		a.say("Its run: %s.", s.Headline())
	}
	a.say("%s", advice.Next)
}
