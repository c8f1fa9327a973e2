package proc

// ProfileOf returns an empty profile: nothing on Windows asks about a process that it has not started.
func ProfileOf(int) Profile { return Profile{} }
