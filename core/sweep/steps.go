package sweep

import "github.com/reaper/reaper/core/internal/decide"

// runSteps does each step as soon as those that it waits for are done.
func runSteps(steps []decide.Step, do func(decide.Step)) {
	waitsFor, next := make([]int, len(steps)), make([][]int, len(steps))
	done := make(chan int)
	start := func(i int) {
		go func() {
			do(steps[i])
			done <- i
		}()
	}
	for i, step := range steps {
		if waitsFor[i] = len(step.After); waitsFor[i] == 0 {
			start(i)
		}
		for _, earlier := range step.After {
			next[earlier] = append(next[earlier], i)
		}
	}
	for range steps {
		for _, i := range next[<-done] {
			if waitsFor[i]--; waitsFor[i] == 0 {
				start(i)
			}
		}
	}
}
