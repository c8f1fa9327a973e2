package conformance

// A testCase checks one property, on resources of its own.
type testCase struct {
	name string
	// needs is the feature without which the case cannot run, if there is one.
	needs Feature
	// optional is a capability that a plugin may lack with no reason given.
	optional addition
	// alone marks a case that disturbs the whole backend.
	alone bool
	run   func(*trial)
}

func cases() []testCase {
	return []testCase{
		{name: "open/endpoint", run: endpointReopens},
		{name: "remove/removes", run: removalRemoves},
		{name: "remove/neighbours", run: neighboursStay},
		{name: "remove/lookalikes", run: lookalikesMatchNothing},
		{name: "remove/id-wins", run: idWins},
		{name: "remove/twice", run: removeTwice},
		{name: "remove/concurrently", run: removeConcurrently},
		{name: "list/names", run: listByNames},
		{name: "list/empty", run: absentIsEmpty},
		{name: "list/unreachable", needs: Unreachable, alone: true, run: unreachableIsAnError},
		{name: "list/stopped", needs: Stopped, run: stoppedIsListed},
		{name: "list/paused", needs: Paused, run: pausedIsListed},
		{name: "list/labels", needs: Labels, run: labelFiltersAreExact},
		{name: "names/hostile", run: hostileNamesAreData},
		{name: "errors/unknown", run: unknownErrorIsPermanent},
		{name: "calls/cancel", alone: true, run: cancellationIsObeyed},
		{name: "host/exit", run: exitsWithItsHost},
		{name: "create/reports", needs: Create, run: createReports},
		{name: "create/taken", needs: Create, run: createRefusesTakenName},
		{name: "deadline/moves", needs: SetDeadline, run: deadlineMoves},
		{name: "deadline/deletes", needs: SetDeadline, run: deadlineDeletes},
		{name: "exec/streams", needs: Exec, run: execStreams},
		{name: "exec/arguments", needs: Exec, run: execPassesArguments},
		{name: "exec/absent", needs: Exec, run: execInAbsentSandbox},
		{name: "exec/background", needs: Exec, run: execLeavesBackground},
		{name: "journal/finished", needs: Exec, run: journalFinishes},
		{name: "journal/producing", needs: Exec, run: journalProduces},
		{name: "journal/expired", needs: Exec, run: journalExpires},
		{name: "journal/lost", needs: Exec, run: journalIsUnknownOrLost},
		{name: "journal/hostile-id", needs: Exec, run: journalIDIsData},
		{name: "journal/prune", needs: Exec, run: journalsArePruned},
		{name: "journal/age-gate", needs: Exec, run: journalAgesNeedAWitness},
		{name: "journal/large", needs: Exec, run: journalIsLarge},
		{name: "capture/stamps", needs: Capture, run: captureStamps},
		{name: "remover/exact", optional: remover, run: removerIsExact},
		{name: "resolve/listed", optional: resolver, run: listedNamesResolve},
		{name: "examine/ties", optional: examiner, run: examineOnlyLooks},
		{name: "examine/stop", optional: examiner, run: stopStops},
	}
}
