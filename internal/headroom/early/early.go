// Package early ends a process that has too few descriptors for the Go runtime's poller, which another
// package's initialisation would start. It imports next to nothing, so as to be initialised first.
package early
