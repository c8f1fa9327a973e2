package core_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger/postgres"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/plugins/process"
	"github.com/reaper/reaper/sdk"
)

// openFromAnywhere is the process backend, as if every machine could reach it.
func openFromAnywhere(ctx context.Context, req sdk.OpenRequest) (sdk.Backend, sdk.Description, error) {
	backend, description, err := process.Open(ctx, req)
	description.Local = false
	return backend, description, err
}

func TestOneOfTwoMachinesSavesAnExpiredJob(t *testing.T) {
	ctx, url := t.Context(), pgrig.Shared(t).Ledger(t)
	var machines []*core.Engine
	for _, host := range []string{"first", "second"} {
		t.Setenv("REAPER_HOST", host)
		engine, err := core.Open(ctx, core.Options{
			CacheDir: t.TempDir(), Mode: core.ModeSweep, Ledger: url, OpenLedger: postgres.Open,
			Backends: map[string]sdk.Opener{"remote": openFromAnywhere},
		})
		rig.Check(t, err)
		t.Cleanup(func() { _ = engine.Close(context.Background()) })
		machines = append(machines, engine)
	}
	job, err := machines[0].StartJob(ctx, core.JobOptions{
		JobPlace: core.JobPlace{Backend: "remote"}, TTL: 2 * time.Second, Command: []string{"sh", "-c", "echo early; exec sleep 120"},
	})
	rig.Check(t, err)
	rig.Eventually(t, "the job has written, and expired", func() bool {
		jobs, err := machines[1].Jobs(ctx)
		rig.Check(t, err)
		return len(jobs) == 1 && jobs[0].State == core.JobExpired && jobs[0].StdoutBytes > 0
	})

	var sweeps sync.WaitGroup
	for _, engine := range machines {
		sweeps.Go(func() {
			if _, err := engine.Sweep(ctx, core.SweepOptions{}); err != nil {
				t.Error(err)
			}
		})
	}
	sweeps.Wait()
	var transcripts strings.Builder
	for _, engine := range machines {
		if err := engine.JobLogs(ctx, job.ID, &transcripts, core.JobLogOptions{}); err != nil && !errors.Is(err, core.ErrNotFound) {
			t.Error(err)
		}
	}
	if runs, err := machines[0].Runs(ctx); transcripts.String() != "early\n" || len(runs) > 0 || err != nil {
		t.Errorf("the machines have saved %q between them, and the ledger holds %+v (%v)", &transcripts, runs, err)
	}
}
