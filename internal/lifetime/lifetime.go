// Package lifetime turns a lease into what to ask of a provider, for core and for capture alike.
package lifetime

import "time"

// ForLease is a lease in whole steps, and at least one. Providers' lifetimes are rounded down, so it
// has a little over: the time until it is sent must not cost a whole step.
func ForLease(lease, step time.Duration) time.Duration {
	return max(lease.Truncate(step), step) + step/10
}
