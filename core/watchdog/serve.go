package watchdog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/reaper/reaper/core/internal/backup"
	"github.com/reaper/reaper/core/internal/dispatch"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/core/sweep"
	"github.com/reaper/reaper/internal/flock"
)

// shutdownPatience is how long a watchdog works on after TERM, which its owner has likely had too.
const shutdownPatience = 20 * time.Second

// Serve is the watchdog's life. It takes over the process's standard streams and signals.
func Serve(sweeper *sweep.Sweeper, config Config) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-asked
		time.AfterFunc(shutdownPatience, cancel)
	}()

	heirlooms := inherited()
	sweeper.Catalog.Held = &dispatch.Held{}
	sweeper.Catalog.Held.Adopt(heirlooms.Plugins)
	defer sweeper.Catalog.Held.Close()
	keeper := backup.New(sweeper.Store, config.CacheDir, sweeper.Probe.Host, sweeper.Logger)
	w := newWatch(sweeper, config)
	var errands sync.WaitGroup
	defer errands.Wait()
	w.sweep = func() {
		errands.Go(func() {
			if err := sweeper.StartUp(ctx, sweep.StartUp{Unhurried: true}); err != nil {
				sweeper.Logger.Warn("the start-up sweep failed", "error", err)
			}
		})
	}
	sweeper.Watch = func(_ context.Context, id ledger.RunID) {
		if held, _, _ := flock.Probe(sweeper.Post(id)); held {
			return
		}
		errands.Go(func() {
			other := newWatch(sweeper, Config{Run: id})
			if leave, manned := other.man(keeper, id); !manned {
				defer leave()
				other.follow(ctx, id)
			}
		})
	}
	if config.Sweep {
		w.sweep()
	}
	if config.Run != "" {
		leave, manned := w.man(keeper, config.Run)
		fmt.Printf("\n%s\n", readyLine)
		if !manned {
			defer leave()
			w.follow(ctx, config.Run)
		}
		return
	}
	fmt.Printf("\n%s\n", readyLine)
	if heirlooms.Will != nil {
		w.bereaved = sync.OnceFunc(func() { keeper.Execute(heirlooms.Will) }) // Again, it would put back what is reaped.
	}
	w.orders = readOrders()
	w.run(ctx)
}

// man takes the post of a run's own watchdog, and the copy that its owner would keep, unless another has.
func (w *watch) man(keeper *backup.Keeper, id ledger.RunID) (leave func(), manned bool) {
	take := func() (*flock.Lock, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second) // A probe holds it for a moment.
		defer cancel()
		_ = os.MkdirAll(filepath.Dir(w.Post(id)), 0o700) // With no post it watches all the same.
		return flock.Acquire(ctx, w.Post(id))
	}
	post, err := take()
	if errors.Is(err, flock.ErrBusy) {
		return nil, true
	}
	_, w.isTold = w.Store.(*ledger.Files)
	stop := keeper.Keep(id, backup.Watcher{
		News: func() {
			select {
			case w.news <- struct{}{}:
			default:
			}
		},
		Restored: func() {
			if again, err := take(); err == nil {
				post = again // The collector closes the old one.
			}
		},
	})
	return func() {
		if stop(); post != nil {
			post.Remove()
		}
	}, false
}

func readOrders() <-chan order {
	orders := make(chan order)
	go func() {
		defer close(orders)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- order(lines.Text())
		}
	}()
	return orders
}
