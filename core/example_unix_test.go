//go:build unix

package core_test

import (
	"context"
	"fmt"

	"github.com/reaper/reaper/core"
)

// With os/exec, Output would wait ten minutes for the background process, which holds the pipe.
func ExampleRun_Command() {
	ctx := context.Background()
	engine, err := core.Open(ctx, core.Options{})
	check(err)
	defer engine.Close(ctx)
	run, err := engine.Begin(ctx, core.BeginOptions{})
	check(err)

	output, err := run.Command(ctx, "sh", "-c", "sleep 600 & echo started").Output()
	check(err)
	fmt.Printf("%s", output)
	// Output: started
}
