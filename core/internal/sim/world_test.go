//go:build unix

package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/internal/computer"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/flock"
	"github.com/reaper/reaper/internal/proc"
	"github.com/reaper/reaper/sdk"
)

const (
	settle = time.Second
	// latestLanding is how long a request can be on its way. Later than that is a stated limit.
	latestLanding = 900 * time.Millisecond
	callTimeout   = 10 * time.Second
	lease         = 4 * time.Second
	// longestCall bounds every call of the engine.
	longestCall = 2 * time.Minute
)

// traits are what differs between two worlds.
type traits struct {
	ids, labels, lifetimes bool
	// anchors means that it is they which have the lifetimes, as in a cluster.
	anchors bool
	// twin is what the second endpoint is, which has the first one's identity.
	twin twin
	// kills and faults are the odds at each call. stops means that one remover is stopped for long.
	kills, faults   float64
	stops           bool
	vanishes, keeps bool
}

type twin int

const (
	noTwin twin = iota
	clone
	alias
)

type world struct {
	traits traits
	// actions and mischief are this world's few of the many, so that each comes often in some worlds.
	actions  []func(*client)
	mischief []func(*world)
	dice     *rand.Rand
	began    time.Time
	dir      string
	// files is the witness's own view of the ledger.
	files *ledger.Files
	// calm means that the faults have stopped.
	calm bool

	mu     sync.Mutex
	parked []*call
	woken  chan struct{}
	events []event
	// working counts the actors that have more to do, unlike those that linger.
	actors, working sync.WaitGroup

	processes, lingering []*process
	everDisowned         map[name]bool
	// listedByOthers are not kept by their maker's --keep, which gives up only its own claim.
	listedByOthers map[*thing]bool
	runs           []*run
	things         []*thing
	serial         int
	// unreadable counts the owner files that are refused just now.
	unreadable    int
	wasUnreadable bool
	// refusing counts the spells in which the ledger is read-only, and wipes the times that it has vanished.
	refusing, wipes int
	wipedAt         time.Time
	// keepsCut means that a call may have ended what was kept.
	keepsCut bool

	trace, broken []string
	// reached counts what has happened, to show that the workload gets there.
	reached map[string]int
}

func newWorld(seed uint64, dir string) *world {
	w := &world{
		dice: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), dir: dir, files: ledger.NewFiles(dir),
		woken: make(chan struct{}, 1), reached: map[string]int{}, everDisowned: map[name]bool{}, listedByOthers: map[*thing]bool{},
	}
	w.traits = traits{
		ids: w.chance(0.6), labels: w.chance(0.8), lifetimes: w.chance(0.25), twin: pick(w.dice, noTwin, noTwin, clone, alias),
		kills: pick(w.dice, 0, 0.001, 0.004), faults: pick(w.dice, 0, 0, 0.01, 0.04), stops: w.chance(0.3), vanishes: w.chance(0.4),
		keeps: w.chance(0.3),
	}
	w.traits.anchors = w.traits.lifetimes && w.traits.labels && seed%2 == 0
	if w.traits.keeps && w.chance(0.7) {
		w.traits.twin, w.traits.vanishes, w.traits.faults = noTwin, false, w.traits.faults/4
	}
	w.actions, w.mischief = some(w.dice, actions()), append(some(w.dice, mischief), (*world).sweep)
	w.note("%+v", w.traits)
	return w
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func some[T any](dice *rand.Rand, all []T) []T {
	all = slices.Clone(all)
	dice.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:pick(dice, len(all)/4, len(all)/3, len(all)/2, len(all))]
}

func (w *world) unique(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

// process is one program with an engine. It is also its engine's view of the computer.
type process struct {
	world *world
	name  string
	pid   int
	// far processes are on another host, and hidden ones cannot be checked while they live.
	far, hidden bool
	// sturdy processes meet no fault, and planning ones must change nothing.
	sturdy, planning, off bool
	dice                  *rand.Rand
	ctx                   context.Context
	cancel                context.CancelFunc
	engine                *core.Engine
	host                  sdk.CaptureHost
	onExit                func()

	dead, frozen bool
	frozenFor    time.Duration
	thawsAt      time.Time
	// troubled means that a call of its has failed, and cutShort that it was killed with work to do.
	troubled, cutShort bool
	started, diedAt    time.Time
	announced          []*announcement
	receipts           []ledger.Receipt
}

// spawn starts a process, which exits when its script returns. Only the scheduler calls it.
func (w *world) spawn(role string, script func(*process)) *process {
	p := &process{world: w, name: w.unique(role), pid: len(w.processes) + 100, dice: rand.New(rand.NewPCG(w.dice.Uint64(), 0)), started: time.Now(), onExit: func() {}}
	w.processes = append(w.processes, p)
	p.ctx, p.cancel = context.WithCancel(computer.With(context.Background(), p))
	w.actors.Go(func() {
		if p.do(func() {}, "starts") {
			script(p)
		}
		p.do(p.exit, "exits")
	})
	return p
}

// open gives the process an engine, and returns the way to close it.
func (p *process) open(mode core.Mode) (closeEngine func()) {
	w := p.world
	options := core.Options{
		CacheDir: w.dir, PluginDirs: []string{w.dir}, Mode: mode, Ledger: "sim:", CallTimeout: callTimeout,
		Backends: map[string]sdk.Opener{"sim": p.openBackend, "process": p.openTrees},
		OpenLedger: func(context.Context, string, string) (ledger.Store, error) {
			return store{ledger.NewFiles(w.dir), p}, nil
		},
	}
	var err error
	p.do(func() { p.engine, err = core.Open(p.ctx, options) }, "opens an engine")
	if err != nil {
		panic(err)
	}
	if p.engine == nil {
		return nil
	}
	return func() { _ = p.timed("Close", func() error { return p.engine.Close(p.ctx) }) }
}

func (p *process) kill() {
	p.world.note("%s is killed", p.name)
	p.world.reached["kill"]++
	p.cutShort = true
	p.exit()
}

// exit frees the process's locks, and fails its later calls. What it has sent still lands.
func (p *process) exit() {
	if !p.dead {
		p.dead, p.diedAt = true, time.Now()
	}
	p.onExit()
	p.cancel()
	for _, a := range p.announced {
		a.leaveBehind()
	}
	p.announced = nil
	for _, c := range p.world.take(func(c *call) bool { return c.process == p }) {
		p.cutShort = true
		c.answer <- errKilled
	}
}

func (p *process) freeze(d time.Duration) {
	p.world.note("%s is frozen for %s", p.name, d)
	p.frozen, p.frozenFor, p.thawsAt = true, p.frozenFor+d, time.Now().Add(d)
	p.troubled = p.troubled || d > callTimeout/2
	p.world.after(d, func() { p.frozen = false })
}

func (p *process) Host() string {
	if p.far {
		return "far"
	}
	return "near"
}

func (p *process) Self() (proc.Identity, error) { return p.Identify(p.pid) }

func (p *process) Identify(pid int) (proc.Identity, error) {
	return proc.Identity{PID: pid, Start: 1, Boot: p.Host()}, nil
}

func (p *process) Check(id proc.Identity) error {
	switch other := p.world.processes[id.PID-100]; {
	case other.dead:
		return proc.ErrGone
	case other.hidden && other != p:
		return errors.New("permission denied")
	}
	return nil
}

func (p *process) BootTime() time.Time { return time.Time{} }

// ProbeLock finds no file, since this test's process holds them all. So owners are judged by pid.
func (p *process) ProbeLock(string) (bool, flock.FileID, error) { return false, 0, fs.ErrNotExist }
