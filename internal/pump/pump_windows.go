package pump

import "os"

// unread cannot ask: on Windows, a look at a pipe waits behind a read of it.
func unread(*os.File) bool { return false }
