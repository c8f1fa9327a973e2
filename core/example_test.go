package core_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// openInMemory returns an engine with an empty ledger and the backend "memory". It has no watchdog,
// since no other process could reach that backend.
func openInMemory(memory *conformance.Memory) (engine *core.Engine, closeEngine func()) {
	cache, err := os.MkdirTemp("", "example")
	check(err)
	engine, err = core.Open(context.Background(), core.Options{
		CacheDir: cache, Mode: core.ModeSweep, Backends: map[string]sdk.Opener{"memory": memory.Open},
	})
	check(err)
	return engine, func() { check(errors.Join(engine.Close(context.Background()), os.RemoveAll(cache))) }
}

func printReport(report core.Report, err error) {
	check(err)
	for _, record := range report.Runs {
		fmt.Println(record.Backend, record.Outcome, record.Reason)
		printResources(record.Resources, nil)
	}
}

func printResources(results []core.ResourceResult, err error) {
	check(err)
	for _, result := range results {
		fmt.Println(result.Kind, result.Name, result.Outcome)
	}
}

// Track a name, then create it with any client. It goes at Release, or at the latest with the run.
func Example() {
	ctx, memory := context.Background(), &conformance.Memory{}
	engine, closeEngine := openInMemory(memory)
	defer closeEngine()

	run, err := engine.Begin(ctx, core.BeginOptions{})
	check(err)
	for _, name := range []string{"db", "web"} {
		check(run.Track(ctx, core.Selection{Backend: "memory", Names: []string{name}}))
		_, err = memory.Create(ctx, sdk.CreateRequest{Name: name})
		check(err)
	}
	printResources(run.Release(ctx, core.Selection{Backend: "memory", Names: []string{"web"}}))
	printReport(run.Close(ctx))
	// Output:
	// sandbox web removed
	// memory reaped closed
	// sandbox db removed
}

func ExampleRun_Labels() {
	ctx, memory := context.Background(), &conformance.Memory{}
	engine, closeEngine := openInMemory(memory)
	defer closeEngine()

	run, err := engine.Begin(ctx, core.BeginOptions{Backends: []core.Target{"memory"}})
	check(err)
	_, err = memory.Create(ctx, sdk.CreateRequest{Kind: sdk.Volume, Name: "scratch", Labels: run.Labels()})
	check(err)
	_, err = memory.Create(ctx, sdk.CreateRequest{Kind: sdk.Volume, Name: "precious"})
	check(err)
	printReport(run.Close(ctx))
	// Output:
	// memory reaped closed
	// volume scratch removed
}

// Where the provider enforces lifetimes, a sandbox ends at the run's deadline even if this machine is gone.
func ExampleRun_Create() {
	ctx := context.Background()
	engine, closeEngine := openInMemory(&conformance.Memory{})
	defer closeEngine()

	deadline := time.Now().Add(time.Hour)
	run, err := engine.Begin(ctx, core.BeginOptions{Deadline: deadline})
	check(err)
	box, err := run.Create(ctx, "memory", sdk.CreateRequest{Name: "agent"})
	check(err)
	fmt.Println(box.Name, box.State, box.Deadline.Equal(deadline))
	// Output: agent running true
}

func ExampleRun_Disown() {
	ctx, memory := context.Background(), &conformance.Memory{}
	engine, closeEngine := openInMemory(memory)
	defer closeEngine()

	run, err := engine.Begin(ctx, core.BeginOptions{})
	check(err)
	_, err = run.Create(ctx, "memory", sdk.CreateRequest{Name: "to-debug"})
	check(err)
	_, err = run.Disown(ctx, core.Selection{Backend: "memory", Names: []string{"to-debug"}})
	check(err)
	_, err = run.Close(ctx)
	check(err)

	left, err := memory.List(ctx, sdk.Filter{Kind: sdk.Sandbox})
	check(err)
	fmt.Println(left[0].Name)
	// Output: to-debug
}

// One step of a job begins the run, others join it, and the last ends it.
func ExampleEngine_BeginDetached() {
	ctx := context.Background()
	engine, closeEngine := openInMemory(&conformance.Memory{})
	defer closeEngine()

	id, err := engine.BeginDetached(ctx, 0, core.BeginOptions{Deadline: time.Now().Add(time.Hour)})
	check(err)

	step, err := engine.Join(ctx, id)
	check(err)
	_, err = step.Create(ctx, "memory", sdk.CreateRequest{Name: "db"})
	check(err)
	_, err = step.Close(ctx)
	check(err)

	printReport(engine.End(ctx, id, core.EndOptions{}))
	// Output:
	// memory reaped ended
	// sandbox db removed
}

func ExampleEngine_Sweep() {
	ctx := context.Background()
	engine, closeEngine := openInMemory(&conformance.Memory{})
	defer closeEngine()
	run, err := engine.Begin(ctx, core.BeginOptions{})
	check(err)
	_, err = run.Create(ctx, "memory", sdk.CreateRequest{Name: "db"})
	check(err)

	report, err := engine.Sweep(ctx, core.SweepOptions{DryRun: true})
	check(err)
	for _, record := range report.Runs {
		if record.Outcome == ledger.Kept {
			fmt.Println("kept because:", record.Reason)
		}
	}
	// Output: kept because: own-run
}

// A service removes the sandboxes in its scope that its own database no longer knows.
func ExampleEngine_Reconcile() {
	ctx, memory := context.Background(), &conformance.Memory{}
	engine, closeEngine := openInMemory(memory)
	defer closeEngine()
	scope := sdk.Labels{"app": "chat"}
	for name, labels := range map[string]sdk.Labels{"in-use": scope, "orphan": scope, "another-app": nil} {
		_, err := memory.Create(ctx, sdk.CreateRequest{Name: name, Labels: labels})
		check(err)
	}

	_, err := engine.Reconcile(ctx, core.ReconcileOptions{
		Backend: "memory", Labels: scope, Grace: core.NoGrace,
		Bound: func(context.Context, []sdk.Resource) ([]string, error) { return []string{"in-use"}, nil },
	})
	check(err)
	receipts, err := engine.Receipts(ctx, core.ReceiptQuery{})
	check(err)
	for _, receipt := range receipts {
		fmt.Println(receipt.Name, receipt.Outcome)
	}
	// Output: orphan removed
}
