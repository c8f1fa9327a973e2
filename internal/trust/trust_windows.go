package trust

import "io/fs"

// Info refuses nothing on Windows, where access lists are not examined.
func Info(string, fs.FileInfo) error { return nil }
