package plugin

import (
	"errors"
	"fmt"
	"os"
)

var errNoHandOver = fmt.Errorf("a plugin cannot be given a socket on Windows: %w", errors.ErrUnsupported)

func offerFile(*os.File) (path string, withdraw func(), err error) { return "", nil, errNoHandOver }

func receiveFile(string) (*os.File, error) { return nil, errNoHandOver }
