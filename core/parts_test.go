package core_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/internal/decide"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/filebackend"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// listPart does what a racing remover does just before it is killed.
func (p place) listPart(id core.RunID, name string) {
	files := ledger.NewFiles(p.cache())
	run, err := files.Get(p.Context(), id)
	rig.Check(p, err)
	rig.Check(p, files.Amend(p.Context(), id, run.Records[0], decide.Part.On(sdk.Ref{Kind: sdk.Sandbox, Name: name})))
}

func TestAPartThatIsListedAfterTheLastLookStillGoes(t *testing.T) {
	t.Parallel()
	for part, want := range map[string]string{"part": "[db removed part removed]", "db": "[db removed]", "absent": "[db removed absent already-gone]"} {
		t.Run(part, func(t *testing.T) {
			p := newPlace(t)
			var run *core.Run
			engine := p.openWith(withHooks(hooked{beforeForget: sync.OnceFunc(func() { p.listPart(run.ID(), part) })}))
			run, err := engine.Begin(t.Context(), core.BeginOptions{})
			rig.Check(t, err)
			rig.Check(t, run.Track(t.Context(), p.names("db")))
			p.put("db", nil)
			p.put("bystander", nil)
			if part == "part" {
				p.put(part, nil)
			}
			var fates []string
			for _, r := range p.close(run).Runs[0].Resources {
				fates = append(fates, r.Name, string(r.Outcome))
			}
			if fmt.Sprint(fates) != want {
				t.Errorf("the report has %v, want %s", fates, want)
			}
			p.expect("bystander")
			p.awaitEmptyLedger()
		})
	}
}

func TestForceGivesUpAPartThatIsStuck(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	run := p.begin(core.BeginOptions{}, "db")
	p.put("part", nil)
	p.listPart(run.ID(), "part")
	p.faults(filebackend.Faults{Stuck: map[string]bool{"part": true}})
	p.force(run)
	p.close(run)
	p.expect("part")
	p.awaitEmptyLedger()
}
