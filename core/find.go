package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaper/reaper/core/internal/bell"
	"github.com/reaper/reaper/core/ledger"
)

// Find returns the run that a word stands for: its id, its name, its job's id, or the first 8 or more
// characters of its id. Runs that are over count only if no other matches. The error is ErrNotFound, or
// ErrInvalid with the choices.
func (e *Engine) Find(ctx context.Context, word string) (RunID, error) {
	if word == "" {
		return "", invalid("name a run")
	}
	if _, err := e.sweeper.Store.Get(ctx, RunID(word)); !errors.Is(err, ErrNotFound) {
		return RunID(word), err
	}
	runs, err := e.Verdicts(ctx)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(runs, func(run RunStatus) bool { return string(run.ID) == word }) {
		return RunID(word), nil // It is foreign.
	}
	runs = slices.DeleteFunc(runs, func(run RunStatus) bool { return !run.Brief().Answers(run.ID, word) })
	if going := slices.DeleteFunc(slices.Clone(runs), func(run RunStatus) bool { return run.Verdict == Over }); len(going) > 0 {
		runs = going
	}
	// Runs that overlapped leave a keeper each, for one stack.
	if len(runs) > 1 && !slices.ContainsFunc(runs, func(run RunStatus) bool {
		return !run.Lingers || run.Name != word || run.Host != runs[0].Host || run.User != runs[0].User
	}) {
		return slices.MaxFunc(runs, func(a, b RunStatus) int { return a.Deadline.Compare(b.Deadline) }).ID, nil
	}
	switch len(runs) {
	case 0:
		return "", fmt.Errorf("run %q %w", word, ErrNotFound)
	case 1:
		return runs[0].ID, nil
	}
	var choices strings.Builder
	for _, run := range runs {
		fmt.Fprintf(&choices, "\n  %s  %s in %s, begun at %s", run.ID, cmp.Or(run.Command, "a run"), cmp.Or(run.Folder, "no known folder"), run.Began.Local().Format("Jan 2 15:04:05"))
	}
	return "", invalid("%q could be %d runs; give the id of one:%s", word, len(runs), choices.String())
}

// Resolve is Find, but a word that matches no run comes back as it is, for the next call to say what that means.
func (e *Engine) Resolve(ctx context.Context, word RunID) (RunID, error) {
	if word == "" || e.isOff() {
		return word, nil
	}
	id, err := e.Find(ctx, string(word))
	if errors.Is(err, ErrNotFound) {
		return word, nil
	}
	return id, err
}

// resolveToJoin takes a whole id at its word: nothing is to join the keeper that may answer for it.
func (e *Engine) resolveToJoin(ctx context.Context, word RunID) (RunID, error) {
	if len(word) == len(ledger.NewRunID()) && strings.Trim(string(word), "0123456789abcdef") == "" {
		return word, nil
	}
	return e.Resolve(ctx, word)
}

// find is the store's Get, with time for a wiped run to be put back by whoever has its copy.
func (e *Engine) find(ctx context.Context, id RunID) (ledger.Run, error) {
	waiting, cancel := context.WithTimeout(ctx, copyPatience)
	defer cancel()
	for pause := time.Millisecond; ; pause *= 2 {
		run, err := e.sweeper.Store.Get(ctx, id)
		if !errors.Is(err, ErrNotFound) || pause > time.Second || !bell.Await(waiting, id, bell.Changed) {
			return run, err
		}
		time.Sleep(pause)
	}
}
