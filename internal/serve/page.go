package serve

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"html/template"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/group"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/internal/text"
)

const (
	// recently is how far back leaks are counted.
	recently = 7 * 24 * time.Hour
	// mostRows bounds each table of the page.
	mostRows = 200
)

//go:embed page.html
var pageSource string

// page is the read-only overview. It reads only the ledger, so a visit starts no plugin.
type page struct {
	engine *core.Engine
	// local means that it listens on loopback.
	local    bool
	template *template.Template
}

func newPage(engine *core.Engine, listener net.Listener) page {
	address, _ := netip.ParseAddrPort(listener.Addr().String())
	functions := template.FuncMap{"plain": text.Printable, "short": story.Short, "age": story.Age, "when": story.When, "state": story.State}
	return page{engine, address.Addr().IsLoopback(), template.Must(template.New("").Funcs(functions).Parse(pageSource))}
}

func (p page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Otherwise any site could read the page, by pointing a name of its own at loopback.
	if p.local && !isLoopbackName(r.Host) {
		http.Error(w, "this page answers only at localhost; for other names, give --listen an address that is not loopback", http.StatusForbidden)
		return
	}
	var body bytes.Buffer
	view, err := p.read(r.Context())
	if err == nil {
		err = p.template.Execute(&body, view)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // The visitor may have gone.
}

func isLoopbackName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

type view struct {
	Host  string
	Stuck rows[stuckRun]
	Leaks rows[leaker]
	Hosts []host
}

// rows are the first of a table's, and how many more it has.
type rows[Row any] struct {
	Rows []Row
	More int
}

func firstOf[Row any](all []Row) rows[Row] {
	return rows[Row]{all[:min(len(all), mostRows)], max(0, len(all)-mostRows)}
}

type host struct {
	Name string
	Runs rows[core.RunStatus]
}

type stuckRun struct {
	core.RunStatus
	Why []string
}

// leaker is the runs of one name that have left something.
type leaker struct {
	Name   string
	Runs   int
	Last   time.Time
	Ending string
	items  []story.Item
}

func (l leaker) Left() string { return story.Tally(l.items) }

func (p page) read(ctx context.Context) (view, error) {
	runs, err := p.engine.Runs(ctx)
	if err != nil {
		return view{}, err
	}
	receipts, err := p.engine.Receipts(ctx, core.ReceiptQuery{Since: time.Now().Add(-recently)})
	var stories []*story.Story
	for _, root := range story.Of(receipts) {
		stories = append(stories, root.Family()...)
	}
	return view{p.engine.Settings().Host, firstOf(stuckAmong(runs, stories)), firstOf(leakersIn(stories)), byHost(runs)}, err
}

func byHost(runs []core.RunStatus) (hosts []host) {
	for _, runs := range group.By(runs, func(run core.RunStatus) string { return run.Host }) {
		hosts = append(hosts, host{runs[0].Host, firstOf(runs)})
	}
	slices.SortFunc(hosts, func(a, b host) int { return cmp.Compare(a.Name, b.Name) })
	return hosts
}

// stuckAmong returns the runs that a sweep will not clear by itself.
func stuckAmong(runs []core.RunStatus, stories []*story.Story) (stuck []stuckRun) {
	for _, run := range runs {
		var why []string
		switch {
		case run.Verdict == core.Over:
			why = story.Obstacles(run, stories)
		case run.Verdict == core.Unknown && (run.Host == "" || run.Reason != ledger.OwnerUnknown):
			why = []string{run.Evidence} // Another host's live runs are unknown too, and are in no trouble.
		}
		if len(why) > 0 {
			stuck = append(stuck, stuckRun{run, why})
		}
	}
	return stuck
}

func leakersIn(stories []*story.Story) (leakers []leaker) {
	places := map[string]int{}
	for _, s := range stories {
		leaks := slices.DeleteFunc(s.Items(), func(i story.Item) bool { return !i.IsLeak() })
		if s.Run == "" || s.KeptFor != "" || len(leaks) == 0 {
			continue
		}
		name := cmp.Or(s.Name, s.Job, s.Command, "(no name)")
		if _, met := places[name]; !met {
			places[name], leakers = len(leakers), append(leakers, leaker{Name: name})
		}
		l := &leakers[places[name]]
		if l.Runs, l.items = l.Runs+1, append(l.items, leaks...); s.Time.After(l.Last) {
			l.Last, l.Ending = s.Time, story.Ending(s.Brief)
		}
	}
	slices.SortStableFunc(leakers, func(a, b leaker) int { return cmp.Or(len(b.items)-len(a.items), b.Last.Compare(a.Last)) })
	return leakers
}
