//go:build !linux

package contain

import "testing"

func inEachContainment(t *testing.T, test func(*scene)) { test(newScene(t)) }
