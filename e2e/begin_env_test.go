//go:build unix

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func example(name string) string { return filepath.Join(rig.Root(), "examples", "own-a-run", name) }

func TestRecipeARunnersHooksCaptureEveryStep(t *testing.T) {
	runner := newDockerUser(t)
	runner = runner.with("RUNNER_NAME=runner 1", "GITHUB_ENV="+runner.Dir+"/env")
	startJob := func() dockerUser {
		runner.ask(`: >env; bash -e ` + example("job-started.sh"))
		return runner.with(strings.Split(runner.ask("cat env"), "\n")...)
	}
	runner.ask(`box $NAME-stranger`)
	startJob().ask(`box $NAME-of-a-crashed-job`)
	job := startJob()
	job.ask(`box $NAME-first`)
	job.ask(`docker network create --internal $NAME-net; reaper run -b docker -- docker create --name $NAME-inner $IMAGE`)
	runner.expect("container -stranger", "container -first", "network -net")

	expectMatch(t, job.ask(`bash -e `+example("job-completed.sh")+` 2>&1`), `^::warning title=reaper::removed 1 container .* and 1 network`)
	// What has the job's variables, and outlives it, can make nothing that no run would remove.
	job.ask(`! box $NAME-late`)
	runner.AwaitNothingLeft()
	runner.expect("container -stranger")
}

func TestRecipeAProgramOwnsARun(t *testing.T) {
	t.Parallel()
	const create = `docker run -d --network none --name $NAME $IMAGE`
	for language, args := range map[string][]string{
		"python3": {"-B", "-c", `import os, sys, time; sys.path.append(sys.argv[1]); from own import own; own("docker"); os.system("` + create + `"); time.sleep(600)`, example("")},
		"node":    {"-e", `import(process.argv[1]).then(({own}) => { own("docker"); console.log(String(require("child_process").execSync("` + create + `"))); setTimeout(() => {}, 6e5) })`, example("own.mjs")},
	} {
		t.Run(language, func(t *testing.T) {
			if _, err := exec.LookPath(language); err != nil {
				rig.Missing(t, language+" is not on PATH")
			}
			u := newDockerUser(t)
			program := u.Start(u.Command(language, args...))
			program.Await("it has made its container", func() bool { return program.Output().Stdout != "" })
			u.expect("container ")
			program.Kill()
			u.AwaitNothingLeft()
			u.expect()
		})
	}
}
