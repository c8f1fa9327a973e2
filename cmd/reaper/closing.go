package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/pflag"

	"github.com/reaper/reaper/core"
	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/story"
	"github.com/reaper/reaper/internal/text"
)

const statusLeak = 123

// closing is how `run` and `end` tell of what a run has left.
type closing struct {
	quiet, failOnLeak bool
	reportPath        string
	annotate          bool
}

// leakReport is what --report writes.
type leakReport struct {
	Run core.RunID `json:"run"`
	ledger.About
	Exit ledger.Exit `json:"exit,omitzero"`
	// Leaked means that some of the leftovers were not asked for.
	Leaked    bool         `json:"leaked"`
	Leftovers []story.Item `json:"leftovers"`
	// Keeper is the run that has what is kept, until KeptUntil.
	Keeper    core.RunID `json:"keeper,omitempty"`
	KeptUntil time.Time  `json:"keptUntil,omitzero"`
}

func closingFlags(flags *pflag.FlagSet) *closing {
	c := &closing{}
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "say nothing of what was removed or is left running")
	flags.BoolVar(&c.failOnLeak, "fail-on-leak", false, "exit with 123 if all went well but something was left")
	flags.StringVar(&c.reportPath, "report", "", "write what was left to `FILE`, as JSON")
	flags.Func("annotate", "print annotations for `SYSTEM`, which is github", func(system string) error {
		if c.annotate = strings.EqualFold(system, "github"); !c.annotate {
			return errors.New("the only system is github")
		}
		return nil
	})
	return c
}

// isSilent means that tell would do nothing, so the leftovers need not be gathered.
func (c *closing) isSilent() bool { return *c == closing{quiet: true} }

// prepare empties the report, so that a wrong path is known at once and an old report cannot pass for the new.
func (c *closing) prepare() error {
	if c.reportPath == "" {
		return nil
	}
	if err := os.WriteFile(c.reportPath, nil, 0o666); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}

// newLeakReport leaves out the command's own process, which may have had to be ended but was not left.
func newLeakReport(id core.RunID, brief ledger.Brief, records []core.RecordResult, commandPID int) leakReport {
	items := slices.DeleteFunc(story.ItemsIn(records), func(i story.Item) bool {
		return !i.IsOwn() || i.Kind == story.Process && i.ID == strconv.Itoa(commandPID)
	})
	report := leakReport{Run: id, About: brief.About, Exit: brief.Exit, Leaked: slices.ContainsFunc(items, story.Item.IsLeak), Leftovers: append([]story.Item{}, items...)}
	if i := slices.IndexFunc(records, func(r core.RecordResult) bool { return r.ID == id && r.Keeper != "" }); i >= 0 {
		report.Keeper, report.KeptUntil = records[i].Keeper, records[i].KeptUntil
	}
	return report
}

func sayResumed(_ core.RunID, records []core.RecordResult) {
	if items := slices.DeleteFunc(story.ItemsIn(records), func(i story.Item) bool { return !i.IsOwn() }); len(items) > 0 {
		say(color.FgGreen, "resumed "+story.Phrase(items))
	}
}

// tell prints and writes the report. result is how all else went, which a leak can turn into a failure.
func (c *closing) tell(report leakReport, leftBy string, result error) error {
	failing := c.failOnLeak && report.Leaked && result == nil
	for _, line := range story.Lines(report.Leftovers, leftBy) {
		if line.Items[0].Reason == ledger.Lingering && report.Keeper != "" {
			line.Text = fmt.Sprintf("keeping %s until %s; to end it now: reaper end %s", story.Phrase(line.Items), story.Clock(report.KeptUntil), story.Short(report.Keeper))
		}
		// A failure is told as an error.
		if !c.quiet && line.Items[0].Outcome != ledger.Failed {
			say(color.FgYellow, line.Text)
		}
		if c.annotate && line.Items[0].IsLeak() {
			annotate(failing, line.Text)
		}
	}
	if c.reportPath != "" {
		if err := writeReport(c.reportPath, report); err != nil {
			return also(result, fmt.Errorf("cannot write the report: %w", err))
		}
	}
	if failing {
		leaks := slices.DeleteFunc(slices.Clone(report.Leftovers), func(i story.Item) bool { return !i.IsLeak() })
		return exitError{statusLeak, errors.New("--fail-on-leak: the run leaked " + story.Tally(leaks))}
	}
	return result
}

// also adds a failure to a result, and keeps its exit status.
func also(result, failure error) error {
	if exit, ok := errors.AsType[exitError](result); ok {
		return exitError{exit.status, errors.Join(exit.cause, failure)}
	}
	return errors.Join(result, failure)
}

func writeReport(path string, report leakReport) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeJSON(file, report), file.Close())
}

// annotate prints a workflow command. The runner reads standard error too, and standard output is the command's.
func annotate(failing bool, message string) {
	level := "warning"
	if failing {
		level = "error"
	}
	// On a line of its own, whatever the command wrote last.
	fmt.Fprintf(os.Stderr, "\n::%s title=reaper::%s\n", level, strings.ReplaceAll(text.Printable(message), "%", "%25"))
}
