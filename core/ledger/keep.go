package ledger

import "time"

// Keep says for how long a run's resources outlast it. They are handed over to a keeper, which is an
// ordinary run with a deadline and no owner, so that the first release respects it too.
type Keep struct {
	OnFailure time.Duration `json:"onFailureNs,omitempty"`
	// Linger applies however the run ends, and lets the next run of its name resume.
	Linger time.Duration `json:"lingerNs,omitempty"`
	// SharesSince is when the run had resumed all that lingered under its name. From then on, runs of that
	// name hand over to it as they end.
	SharesSince time.Time `json:"sharesSince,omitzero"`
}

// Longest is the most time that the run may be kept for.
func (k Keep) Longest() time.Duration { return max(k.OnFailure, k.Linger) }

// Keeping is what makes a run a keeper.
type Keeping struct {
	// For is the run whose resources it has.
	For RunID `json:"for"`
	// Linger is that run's. A keeper with none is not resumed.
	Linger time.Duration `json:"lingerNs,omitempty"`
	// Bounded means that the providers' deadlines were set for that run.
	Bounded bool `json:"bounded,omitempty"`
}
