// Package headroom finds out whether the limits on a process leave reaper enough to work with. The Go
// runtime cannot survive a thread that it fails to start, so the check has to come first.
//
// It is for the reaper command alone: importing it ends a process that has next to no descriptors.
package headroom
