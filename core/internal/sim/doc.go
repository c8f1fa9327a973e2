// Package sim runs the real engine and the real file ledger in a simulated world, from a seed.
//
// Every call to the ledger or a backend parks, and a seeded scheduler lets one through at a time,
// under testing/synctest's clock. It also kills and freezes processes, and fails calls before and
// after their effect. A witness that uses none of package decide checks the invariants.
//
// The simulator is all in this package's tests. To replay a seed:
//
//	go test ./core/internal/sim -run TestSeeds -first 42 -seeds 1 -v
package sim
