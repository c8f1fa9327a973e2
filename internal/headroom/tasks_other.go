//go:build unix && !linux

package headroom

// tasksLeft finds enough: threads do not count here, and a fork that fails is an error like any other.
func tasksLeft(enough int) (left int, limit string) { return enough, "" }
