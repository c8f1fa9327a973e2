package headroom

// Check finds no such limits on Windows.
func Check(int) error { return nil }
