package story

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reaper/reaper/core/ledger"
)

// Advice is a reason in plain words, and what to do about it.
type Advice struct{ Why, Next string }

var advice = map[ledger.Reason]Advice{
	ledger.OwnRun:            {"it is running", "It ends with its owner. To end it now: reaper end RUN"},
	ledger.OwnerAlive:        {"it is running", "It ends with its owner, or at its deadline. To end it now: reaper end RUN"},
	ledger.OwnerUnknown:      {"reaper cannot tell whether its owner lives", "If you know that it is dead: reaper end --force RUN"},
	ledger.JobUnsaved:        {"its job's output is not saved yet", "To stop the job and save its output: reaper end RUN"},
	ledger.Refused:           {"its files are another user's, or anyone may write them", "Run reaper as that user, or mend the files' owner and mode."},
	ledger.UnparseableRecent: {"its record cannot be read, and may still be being written", "A sweep clears it after an hour."},
	ledger.NoRecord:          {"it has names but no record, as a live rightsize run can", "Delete its files once you know that their writer is dead."},
	ledger.Unrecognised:      {"it is a file that reaper does not know", "Move it out of the cache folder."},

	ledger.Released:   {"its run released it", ""},
	ledger.Unbound:    {"a reconcile found nothing bound to it", "To keep such a one, put its name or id in the bound list."},
	ledger.Expired:    {"a reconcile found it past its deadline", "Give its run a later --deadline."},
	ledger.Unowned:    {"no run owned it, and it was chosen with `reaper scan --remove`", ""},
	ledger.KeepAlive:  {"it is marked to be kept", "reaper never removes it. Remove it yourself when you are done with it."},
	ledger.LetGo:      {"it was released with --keep", "No run owns it now. Remove it yourself, or with `reaper scan --remove`."},
	ledger.Namesake:   {"it has the right name, but is too old or too new for the run to have made it", "To own an older one: reaper track --adopt"},
	ledger.OtherRun:   {"it is another run's", "It goes with that run."},
	ledger.HandedOver: {"another run has it too", "It goes when the last run that has it ends."},
	ledger.InUse:      {"something that no run owns uses it", "Remove that first. `reaper scan` then lists it, and can remove it."},
	ledger.InDoubt:    {"a run that cannot be checked may need it", "`reaper ls` shows that run. When it has gone: reaper sweep"},
	ledger.NotCovered: {"the run did not own it", "To own it next time, create it under `reaper run -b`, or `reaper track --adopt` it."},
	ledger.Borrowed:   {"the job only borrowed it", "Start the job with --adopt to own it."},
	ledger.Forced:     {"`reaper end --force` gave it up", "If it is still there, `reaper scan` lists it."},
	ledger.Lingering:  {"its run was asked to keep it for a while", "`reaper ls` shows until when."},
	ledger.Started:    {"the command started it, but the run does not own it", "Stop it yourself, or have the command do so."},
}

// Explain returns the advice on a reason, for a run. It is empty for a reason that is why a run ended.
func Explain(reason ledger.Reason, run ledger.RunID) Advice {
	a := advice[reason]
	a.Next = strings.ReplaceAll(a.Next, "RUN", Short(run))
	return a
}

// Ending says how a run ended, as the rest of a sentence about it. It is empty if it has not.
func Ending(b ledger.Brief) string {
	if b.KeptFor != "" && b.Ended == ledger.PastDue {
		return "kept what run " + Short(b.KeptFor) + " left, until its time was up"
	}
	if b.Job != "" && b.Ended == ledger.EndedByCall {
		return "was stopped"
	}
	// What ended the run from outside also ended its command, whatever that then exited with.
	return cmp.Or(map[ledger.Reason]string{
		ledger.EndedByCall: "was ended by `reaper end`",
		ledger.Forced:      "was given up by `reaper end --force`",
		ledger.PastDue:     "passed its deadline",
		ledger.LeaseLapsed: "was lost with its machine, or slept past its lease",
		ledger.Resumed:     "lingered, and was resumed",
		ledger.ParentEnded: "ended with its parent run",
	}[b.Ended], exit(b.Exit), map[ledger.Reason]string{
		ledger.OwnerDead:   "lost its owner, which was killed or exited with no cleanup",
		ledger.Closed:      "was closed by its owner",
		ledger.JobFinished: "finished its job",
		ledger.JobExpired:  "ran out of its job's time",
		ledger.JobLost:     "lost its job's sandbox",
	}[b.Ended], string(b.Ended))
}

func exit(e ledger.Exit) string {
	return map[ledger.Cause]string{
		ledger.Exited:      fmt.Sprint("exited with ", e.Status),
		ledger.Signalled:   "was killed by " + e.Signal,
		ledger.WentIdle:    "wrote nothing for its --idle-timeout",
		ledger.HungDone:    "was done, and hung for its --done-timeout",
		ledger.OutOfTime:   "passed its deadline",
		ledger.OwnerLeft:   "was ended when its --owner-pid died",
		ledger.ParentLeft:  "was ended when reaper's parent died",
		ledger.KilledAfter: "was cancelled, and still ran at its --kill-after",
		ledger.Cancelled:   "was cancelled by its owner",
	}[e.Cause]
}
