package decide

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
)

// Unless a case says otherwise, run "ours" began at noon, tracked db, and ended an hour later. The
// resource is db, made at half past.
var (
	noon  = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	ended = noon.Add(time.Hour)
	here  = ledger.Record{Backend: "docker", Endpoint: "unix:///run/docker.sock", Identity: "engine"}
	db    = sdk.Ref{Kind: sdk.Sandbox, Name: "db", ID: "id-db"}
	guest = sdk.Ref{Kind: sdk.Sandbox, Name: "guest", ID: "id-guest"}
	data  = sdk.Ref{Kind: sdk.Volume, Name: "data"}
)

const settle = 2 * time.Second

type given func(*Facts)

func coverOf(id ledger.RunID, refs ...sdk.Ref) Cover {
	c := Cover{Run: ledger.Run{ID: id, Began: noon, Host: "here"}, Record: here, Names: Names{}, Settle: settle}
	for _, ref := range refs {
		c.Names[sdk.Ref{Kind: ref.Kind, Name: ref.Name}] = ledger.Tracked
	}
	return c
}

func factsOf(givens ...given) Facts {
	f := Facts{Intent: Reap, Host: "here", Place: here, Own: coverOf("ours", db)}
	f.Own.Run.Ended = &ledger.Ending{At: ended, Quiet: ended}
	f.Resource = sdk.Resource{Ref: db, Labels: sdk.Labels{}, Created: noon.Add(30 * time.Minute)}
	for _, give := range givens {
		give(&f)
	}
	return f
}

func label(key, value string) given { return func(f *Facts) { f.Resource.Labels[key] = value } }
func made(at time.Time) given       { return func(f *Facts) { f.Resource.Created = at } }
func untracked(f *Facts)            { clear(f.Own.Names) }
func treesStand(f *Facts)           { f.Own.TreesStand = true }
func foreign(f *Facts)              { f.Own.Run.Foreign = &ledger.Foreign{} }
func held(f *Facts)                 { f.Own.Names = NamesOf(Held.On(db)) }
func part(f *Facts)                 { f.Own.Names = NamesOf(Part.On(db)) }

func marked(mark ledger.Mark) given {
	return func(f *Facts) { f.Own.Names[sdk.Ref{Kind: db.Kind, Name: db.ID}] = mark }
}

func selected(adopt bool) given {
	return func(f *Facts) {
		f.Resource.Labels["team"] = "a"
		f.Own.Record.Selectors = []ledger.Selector{{Kind: sdk.Sandbox, Labels: sdk.Labels{"team": "a"}, Adopt: adopt}}
	}
}

func asks(intent Intent) given {
	return func(f *Facts) { f.Intent, f.Own.Run.Ended = intent, nil }
}

func reconciles(intent Intent, grace time.Duration) given {
	return func(f *Facts) {
		f.Intent, f.Own, f.Resource.Labels["scope"] = intent, Cover{}, "a"
		f.Scope = Scope{Labels: sdk.Labels{"scope": "a"}, Grace: grace, Listed: ended, IsBound: func(r sdk.Resource) bool { return r.Labels["bound"] != "" }}
	}
}

func expires(at time.Time) given { return label(sdk.LabelDeadline, strconv.FormatInt(at.Unix(), 10)) }

func jobIn(adopt bool) given {
	return func(f *Facts) {
		f.Own.Run.Job, f.Own.Run.Records = &ledger.Job{ID: "j", Sandbox: db, Adopt: adopt}, []ledger.Record{here}
	}
}

func madeBy(host string, over bool) given {
	return func(f *Facts) {
		f.Resource.Labels[sdk.LabelRun], f.Maker = "maker", &Maker{Run: ledger.Run{ID: "maker", Host: host}, Over: over}
	}
}

func unreadableMaker(f *Facts) { f.Maker.Run.Flaw = &ledger.Flaw{} }

// A holder is a live run at the same place, unless a trait says otherwise.
type trait func(*Holder)

func holder(ref sdk.Ref, traits ...trait) Holder {
	h := Holder{Cover: coverOf("theirs", ref), Sure: true}
	for _, give := range traits {
		give(&h)
	}
	return h
}

func over(h *Holder)        { h.Over = true }
func maybeHere(h *Holder)   { h.Sure = false }
func unreadable(h *Holder)  { h.Run.Flaw = &ledger.Flaw{} }
func rightsizes(h *Holder)  { h.Run.Foreign = &ledger.Foreign{} }
func inherited(h *Holder)   { h.Names[sdk.Ref{Kind: db.Kind, Name: db.ID}] = ledger.Inherited }
func disownedIt(h *Holder)  { h.Names[sdk.Ref{Kind: db.Kind, Name: db.ID}] = ledger.Disowned }
func releasing(h *Holder)   { h.Releasing = coverOf("", db).Names }
func sparedGuest(h *Holder) { h.Spared = coverOf("", guest).Names }
func unreadList(h *Holder)  { h.Names, h.UnreadNames = nil, true }
func unreadOwner(h *Holder) { h.Names, h.UnreadSelectors, h.Run.Flaw = nil, true, &ledger.Flaw{} }
func underOtherKey(h *Holder) {
	h.Record, h.Sure = ledger.Record{Endpoint: "api#two", Identity: "two"}, false
}
func underAKey(f *Facts) { f.Place = ledger.Record{Endpoint: "api#one", Identity: "one"} }

func coveredBy(traits ...trait) given {
	return func(f *Facts) { f.Holders = append(f.Holders, holder(db, traits...)) }
}

func keptBy(traits ...trait) given {
	return coveredBy(append([]trait{func(h *Holder) { h.Heir, h.Run.Keeps, h.Names = true, &ledger.Keeping{}, Names{} }}, traits...)...)
}

func usedByAStranger(f *Facts) {
	f.Users = append(f.Users, Sighting{Resource: sdk.Resource{Ref: guest}})
}

func usedByWhatIsCoveredBy(traits ...trait) given {
	return func(f *Facts) {
		f.Users = append(f.Users, Sighting{Resource: sdk.Resource{Ref: guest}, Holders: []Holder{holder(guest, traits...)}})
	}
}

func theUserIsKept(f *Facts) { f.Users[0].Resource.Labels = sdk.Labels{sdk.LabelKeep: ""} }

func writesTo(volume func(*Facts, *Sighting)) given {
	return func(f *Facts) {
		f.Data = []Sighting{{Resource: sdk.Resource{Ref: data}, Users: []Sighting{{Resource: f.Resource}}}}
		volume(f, &f.Data[0])
	}
}

func nobodys(*Facts, *Sighting)       {}
func theRuns(f *Facts, _ *Sighting)   { f.Own.Names[data] = ledger.Tracked }
func anonymous(f *Facts, _ *Sighting) { f.Ties.Parts = []sdk.Ref{data} }

func anonymousAndShared(f *Facts, s *Sighting) {
	anonymous(f, s)
	s.Holders = []Holder{holder(data)}
}

func writesOutside(f *Facts)            { f.Ties.WritesOutside = true }
func grace(d time.Duration) given       { return func(f *Facts) { f.Own.Run.Grace = d } }
func stopTimeout(d time.Duration) given { return func(f *Facts) { f.Ties.StopTimeout = d } }

func spell(d Decision) string {
	if d.StopFirst > 0 {
		return fmt.Sprint("stop ", d.StopFirst, ", remove")
	}
	return strings.TrimSpace(string(d.Action) + " " + string(d.Reason))
}

func all(givens ...given) []given { return givens }

func TestWhatBecomesOfAResource(t *testing.T) {
	old, late := made(noon.Add(-61*time.Second)), made(ended.Add(settle+time.Second))
	ourLabel := label(sdk.LabelRun, "ours")
	for _, c := range []struct {
		rule   string
		givens []given
		want   string
	}{
		{"what is tracked goes", nil, "remove"},
		{"a keeper is given what would go", all(keptBy()), "bequeath lingering"},
		{"what a keeper has stays", all(keptBy(inherited)), "spare lingering"},
		{"a keeper gets nothing that is not the run's", all(old, keptBy()), "spare namesake"},
		{"an heir is not given what it has disowned", all(keptBy(disownedIt)), "remove"},
		{"a keeper whose time is up keeps nothing", all(keptBy(over)), "remove"},
		{"what a dead run may yet keep stays listed", all(coveredBy(over, func(h *Holder) { h.Keeping = true })), "keep in-doubt"},
		{"what has the run's label goes", all(untracked, ourLabel), "remove"},
		{"what a selector matches goes", all(untracked, selected(false)), "remove"},
		{"what is not covered stays", all(untracked, asks(Release)), "spare not-covered"},
		{"a foreign run has no label", all(untracked, foreign, ourLabel), "spare not-covered"},
		{"reaper.keep stays", all(label(sdk.LabelKeep, "")), "spare keep-alive"},
		{"rightsize's reuse label stays", all(label("dev.rightsize.reuse", "1f")), "spare keep-alive"},
		{"what was released with --keep stays, label or not", all(ourLabel, marked(ledger.Disowned)), "spare disowned"},

		{"a minute before the run began is the run's", all(made(noon.Add(-time.Minute))), "remove"},
		{"earlier than that is a namesake", all(old), "spare namesake"},
		{"unless it is adopted", all(old, marked(ledger.Adopted)), "remove"},
		{"or a selector adopts it", all(old, untracked, selected(true)), "remove"},
		{"or it is inherited", all(old, marked(ledger.Inherited)), "remove"},
		{"or labelled", all(old, ourLabel), "remove"},
		{"or the run is foreign, whose start is its process's", all(old, foreign), "remove"},
		{"an unknown age is no namesake", all(made(time.Time{})), "remove"},
		{"what lands within the settle time is the run's", all(made(ended.Add(settle))), "remove"},
		{"later than that is a namesake", all(late), "spare namesake"},
		{"adopted or not", all(late, marked(ledger.Adopted)), "spare namesake"},
		{"unless the run's processes were still running", all(late, func(f *Facts) { f.Own.Run.Ended.TreesEnded = ended.Add(5 * time.Second) }), "remove"},
		{"while they may be, it is in doubt", all(late, treesStand), "keep in-doubt"},
		{"what was made since the restart is a namesake", all(func(f *Facts) { f.Own.Run.Ended.Rebooted = noon.Add(time.Minute) }), "spare namesake"},
		{"what Create takes back is never one", all(late, func(f *Facts) { f.Intent = TakeBack }), "remove"},
		{"nor is an anonymous volume of what has gone", all(part, late), "remove"},

		{"a live run's label keeps it", all(madeBy("here", false)), "spare other-run"},
		{"even from an heir", all(madeBy("here", false), marked(ledger.Inherited)), "spare other-run"},
		{"an heir keeps the name while that run cannot be read", all(madeBy("here", false), unreadableMaker, marked(ledger.Inherited)), "keep in-doubt"},
		{"the label of a run that is over does not", all(madeBy("here", true)), "remove"},
		{"unless that is another host's", all(madeBy("far", true)), "spare other-run"},
		{"an heir removes another host's", all(madeBy("far", true), marked(ledger.Inherited)), "remove"},
		{"the label of a run that the ledger lacks keeps it", all(label(sdk.LabelRun, "gone")), "spare other-run"},
		{"unless it is adopted", all(label(sdk.LabelRun, "gone"), marked(ledger.Adopted)), "remove"},
		{"what was only used stays", all(held), "spare other-run"},
		{"until it is handed over", all(held, old, marked(ledger.Inherited)), "remove"},

		{"a job's sandbox is borrowed", all(jobIn(false)), "spare borrowed"},
		{"unless the job adopts it", all(jobIn(true)), "remove"},
		{"or inherits it", all(jobIn(false), marked(ledger.Inherited)), "remove"},
		{"it cannot be released before the job is saved", all(jobIn(true), asks(Release)), "refuse"},

		{"what a live run covers is written to that run", all(coveredBy()), "bequeath handed-over"},
		{"and spared once that run has it", all(coveredBy(inherited)), "spare handed-over"},
		{"a run that is over holds nothing", all(coveredBy(over)), "remove"},
		{"nor does one that is releasing it", all(coveredBy(inherited, releasing)), "remove"},
		{"nor one that has disowned it", all(coveredBy(disownedIt)), "remove"},
		{"a run that may be at another place keeps it, and its name", all(coveredBy(maybeHere)), "keep in-doubt"},
		{"so does one that cannot be read", all(coveredBy(unreadable)), "keep in-doubt"},
		{"or whose list cannot", all(coveredBy(unreadList)), "keep in-doubt"},
		{"or one of rightsize's", all(coveredBy(rightsizes)), "keep in-doubt"},
		{"selectors that cannot be read keep whatever has labels", all(label("team", "b"), coveredBy(unreadOwner)), "keep in-doubt"},
		{"and nothing else", all(coveredBy(unreadOwner)), "remove"},
		{"a cover under another API key is a failure", all(underAKey, coveredBy(underOtherKey)), "refuse"},

		{"what a stranger uses stays", all(usedByAStranger), "spare in-use"},
		{"a run that goes on keeps its name too", all(usedByAStranger, asks(Release)), "keep in-use"},
		{"a live run's user inherits it", all(usedByWhatIsCoveredBy()), "bequeath handed-over"},
		{"unless that user is kept", all(usedByWhatIsCoveredBy(), theUserIsKept), "spare in-use"},
		{"or that run has disowned it", all(usedByWhatIsCoveredBy(disownedIt)), "spare in-use"},
		{"or is just releasing it", all(usedByWhatIsCoveredBy(releasing)), "wait"},
		{"a user in doubt keeps the name", all(usedByWhatIsCoveredBy(maybeHere)), "keep in-doubt"},
		{"it waits for a user that is about to go", all(usedByWhatIsCoveredBy(over)), "wait"},
		{"but not for one that is kept", all(usedByWhatIsCoveredBy(over), theUserIsKept), "spare in-use"},
		{"nor for one that was spared", all(usedByWhatIsCoveredBy(over, sparedGuest)), "spare in-use"},

		{"mode off removes what the run remembers", all(asks(Unrecorded)), "remove"},
		{"and nothing else", all(asks(Unrecorded), untracked), "spare not-covered"},
		{"nor what a live run covers", all(asks(Unrecorded), coveredBy()), "keep other-run"},

		{"reconcile removes what is unbound", all(reconciles(Unbound, time.Minute)), "remove"},
		{"and keeps what is bound", all(reconciles(Unbound, 0), label("bound", "yes")), "spare bound"},
		{"or covered by a live run", all(reconciles(Unbound, 0), coveredBy(maybeHere)), "spare bound"},
		{"or young", all(reconciles(Unbound, time.Hour)), "spare young"},
		{"or of unknown age", all(reconciles(Unbound, time.Minute), made(time.Time{})), "spare young"},
		{"or out of scope by now", all(reconciles(Unbound, 0), label("scope", "b")), "spare namesake"},
		{"or another host's", all(reconciles(Unbound, 0), madeBy("far", true)), "spare other-run"},
		{"it removes what has the label of a lost run", all(reconciles(Unbound, 0), label(sdk.LabelRun, "gone")), "remove"},
		{"--expired removes any host's", all(reconciles(Expired, 0), expires(noon), madeBy("far", true)), "remove"},
		{"but not before its time", all(reconciles(Expired, 0), expires(ended.Add(time.Second))), "spare not-expired"},
		{"nor with no deadline", all(reconciles(Expired, 0)), "spare not-expired"},

		{"a folder of the host gets a clean stop", all(writesOutside), "stop 5s, remove"},
		{"in the run's grace", all(writesOutside, grace(time.Minute)), "stop 1m0s, remove"},
		{"which may be none", all(writesOutside, grace(-1)), "remove"},
		{"a stop timeout of its own wins", all(stopTimeout(30*time.Second), grace(-1)), "stop 30s, remove"},
		{"a volume that outlives the run gets one", all(writesTo(nobodys)), "stop 5s, remove"},
		{"one that goes with the run does not", all(writesTo(theRuns)), "remove"},
		{"unless only the container is released", all(writesTo(theRuns), asks(Release)), "stop 5s, remove"},
		{"nor does an anonymous one", all(writesTo(anonymous), asks(Release)), "remove"},
		{"unless a live run covers it", all(writesTo(anonymousAndShared)), "stop 5s, remove"},
	} {
		if got := spell(Decide(factsOf(c.givens...))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.rule, got, c.want)
		}
	}
}

func TestWhatALeaseMayDoToADeadline(t *testing.T) {
	for _, c := range []struct {
		rule     string
		givens   []given
		runs     int
		borrowed bool
	}{
		{"it sets that of what the run would remove", nil, 1, false},
		{"to serve every run that covers it", all(coveredBy()), 2, false},
		{"it only lengthens another run's", all(madeBy("here", false)), 1, true},
		{"or one that is in doubt", all(coveredBy(maybeHere)), 1, true},
		{"or in use", all(usedByAStranger), 1, true},
		{"it leaves alone what is kept", all(label(sdk.LabelKeep, "")), 0, false},
		{"or disowned", all(marked(ledger.Disowned)), 0, false},
		{"or a namesake", all(made(noon.Add(-time.Hour))), 0, false},
	} {
		if got := Lease(factsOf(append(c.givens, asks(Reap))...)); len(got.Runs) != c.runs || got.Borrowed != c.borrowed {
			t.Errorf("%s: got %d runs, borrowed: %t", c.rule, len(got.Runs), got.Borrowed)
		}
	}
}

func TestWhatOutlivesAnAnchor(t *testing.T) {
	ours := label(sdk.LabelRun, "ours")
	for _, c := range []struct {
		rule     string
		givens   []given
		outlives bool
	}{
		{"what the run would remove goes with it", all(ours), false},
		{"as does what it has inherited", all(madeBy("here", true), marked(ledger.Inherited)), false},
		{"not what is kept", all(ours, label(sdk.LabelKeep, "")), true},
		{"or disowned", all(ours, marked(ledger.Disowned)), true},
		{"or what another run covers", all(ours, coveredBy()), true},
		{"another run's anchor must not take what this one tracks", all(madeBy("here", false)), true},
		{"or holds", all(madeBy("here", false), held), true},
		{"or has disowned", all(madeBy("here", false), untracked, marked(ledger.Disowned)), true},
		{"but is left to take the rest", all(madeBy("here", false), untracked), false},
	} {
		if got := OutlivesAnchor(factsOf(append(c.givens, asks(Reap))...)); got != c.outlives {
			t.Errorf("%s: got %t", c.rule, got)
		}
	}
}

func TestWhatUsingHolds(t *testing.T) {
	for _, c := range []struct {
		rule   string
		givens []given
		holds  bool
	}{
		{"another run's is held", all(untracked, coveredBy()), true},
		{"even if that run is over", all(untracked, coveredBy(over)), true},
		{"nobody's is not", all(untracked), false},
		{"nor what the other run would spare", all(untracked, coveredBy(), made(noon.Add(-time.Hour))), false},
		{"nor what is kept", all(untracked, coveredBy(), label(sdk.LabelKeep, "")), false},
		{"nor what this run covers", all(coveredBy()), false},
		{"or has disowned", all(untracked, marked(ledger.Disowned), coveredBy()), false},
	} {
		if got := Use(factsOf(c.givens...)); len(got) > 0 != c.holds {
			t.Errorf("%s: got %v", c.rule, got)
		}
	}
}

func TestWhenAnOwnerLeavesItsTreeRunning(t *testing.T) {
	for want, givens := range map[ledger.Reason][]given{
		"": all(coveredBy(unreadList)), ledger.LetGo: all(marked(ledger.Disowned)), ledger.HandedOver: all(coveredBy()),
	} {
		if got := OwnTree(Decide(factsOf(append(givens, asks(Release))...))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhichPlacesAreSurelyOne(t *testing.T) {
	local := func(host string) ledger.Record { r := here; r.LocalTo = host; return r }
	for _, c := range []struct {
		rule         string
		a, b         ledger.Record
		shared, want bool
	}{
		{"one endpoint and one id", here, here, true, true},
		{"two endpoints with one id", here, ledger.Record{Backend: "docker", Endpoint: "ssh://clone", Identity: "engine"}, false, false},
		{"two hosts of a fleet with one id", local("a"), local("b"), true, false},
		{"two names of one cache folder's host", local("a"), local("b"), false, true},
		{"a record with no endpoint", here, ledger.Record{Backend: "docker"}, false, false},
	} {
		if got := SurelySamePlace(c.a, c.b, c.shared); got != c.want || !c.a.SamePlace(c.b) {
			t.Errorf("%s: got %t", c.rule, got)
		}
	}
}
