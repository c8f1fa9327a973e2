package ledger

import "strings"

// About tells people which run is which. The first release erases it, which harms no resource.
type About struct {
	Name string `json:"name,omitempty"`
	// Command is the program and its leading subcommand words, and never its other arguments.
	Command string `json:"command,omitempty"`
	Folder  string `json:"folder,omitempty"`
	User    string `json:"user,omitempty"`
}

// Exit is how a run's own command ended.
type Exit struct {
	Cause Cause `json:"cause,omitempty"`
	// Status is what a shell would give: 128+N for signal N.
	Status int    `json:"status"`
	Signal string `json:"signal,omitempty"`
	// Failed means that the run counts as a failure, which it can with any status.
	Failed bool `json:"failed,omitempty"`
}

// Cause is what ended a command. As an error, it is the cause with which to cancel one.
type Cause string

// The causes. After all but the first two, reaper has ended the command.
const (
	Exited      Cause = "exited"
	Signalled   Cause = "signal"
	WentIdle    Cause = "idle-timeout"
	HungDone    Cause = "done-timeout"
	OutOfTime   Cause = "deadline"
	OwnerLeft   Cause = "owner-died"
	ParentLeft  Cause = "parent-died"
	KilledAfter Cause = "kill-after"
	Cancelled   Cause = "cancelled"
)

func (c Cause) Error() string { return "cancelled (" + string(c) + ")" }

// Brief is what a receipt says of its run, which may be forgotten by the time that it is read.
type Brief struct {
	About
	Job    string `json:"job,omitempty"`
	Parent RunID  `json:"parent,omitempty"`
	// KeptFor is set in a keeper.
	KeptFor RunID `json:"keptFor,omitempty"`
	Exit    Exit  `json:"exit,omitzero"`
	// Ended is why the run was over, if it was.
	Ended Reason `json:"ended,omitempty"`
}

// Brief describes the run for its receipts.
func (r Run) Brief() Brief {
	brief := Brief{About: r.About, Parent: r.Parent, Exit: r.Exit}
	if r.Job != nil {
		brief.Job = r.Job.ID
	}
	if r.Keeps != nil {
		brief.KeptFor = r.Keeps.For
	}
	if r.Ended != nil {
		brief.Ended = r.Ended.Reason
	}
	return brief
}

// ShortID is how many characters of a run's id stand for it.
const ShortID = 8

// Answers reports whether a word stands for the run with this brief and id. A keeper also answers for
// the run that it keeps.
func (b Brief) Answers(id RunID, word string) bool {
	isShort := len(word) >= ShortID && (strings.HasPrefix(string(id), word) || strings.HasPrefix(string(b.KeptFor), word))
	return word != "" && (word == string(id) || word == b.Name || word == b.Job || isShort)
}
