package watchdog

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/reaper/reaper/core/sweep"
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
	fmt.Printf("\n%s\n", readyLine)

	w := newWatch(sweeper, config)
	var errands sync.WaitGroup
	defer errands.Wait()
	w.sweep = func() {
		errands.Go(func() {
			if _, err := sweeper.Sweep(ctx, sweep.Options{}); err != nil {
				sweeper.Logger.Warn("the start-up sweep failed", "error", err)
			}
		})
	}
	if config.Sweep {
		w.sweep()
	}
	if config.Run != "" {
		w.follow(ctx, config.Run)
		return
	}
	w.orders = readOrders()
	w.run(ctx)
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
