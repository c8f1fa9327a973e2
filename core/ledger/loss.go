package ledger

// LedgerLost is the reason in the receipt that says that a run's files were deleted, and put back.
const LedgerLost Reason = "ledger-lost"

// Paths returns the files that a run may have, in an order in which they can be put back while
// others read: no name is seen without its mark, and no record without its owner file.
func (f *Files) Paths(run Run) []string {
	paths, records := []string{f.ownerPath(run.ID, marksExt), f.ownerPath(run.ID, selectsExt)}, []string(nil)
	for _, record := range run.Records {
		stem := f.stem(run, record)
		for _, kind := range record.Kinds {
			paths = append(paths, listPath(stem, kind))
		}
		records = append(records, stem+".json")
	}
	return append(append(paths, f.ownerPath(run.ID, ".json")), records...)
}

// OnMissing gives putBack its turn whenever a run is not found. Call it before any other method.
func (f *Files) OnMissing(putBack func(RunID) bool) { f.putBack = putBack }
