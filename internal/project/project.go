// Package project reads .reaper.toml, a project's defaults for `reaper run`. The file comes with
// cloned code, so it has no way to name a program, a plugin folder, a profile, an endpoint or a ledger.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// FileName is looked for in the working folder, and then upwards.
	FileName  = ".reaper.toml"
	sizeLimit = 64 << 10
)

// ErrForeign means that the nearest file is another user's, and was not read.
var ErrForeign = errors.New("another user owns it")

// File is a project's defaults.
type File struct {
	Path string `json:"path"`
	// Settings holds the values of each key, as flags take them.
	Settings map[string][]string `json:"settings"`
}

// Find reads the nearest file at or above dir. If there is none, Path is empty.
func Find(dir string) (File, error) {
	for ; ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, FileName)
		if info, err := os.Lstat(path); err == nil {
			settings, err := read(path, info)
			return File{path, settings}, err
		}
		if dir == filepath.Dir(dir) {
			return File{}, nil
		}
	}
}

func read(path string, link fs.FileInfo) (map[string][]string, error) {
	if !isOurs(path, link) {
		return nil, fmt.Errorf("%s is ignored: %w", path, ErrForeign)
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !isOurs(path, info):
		return nil, fmt.Errorf("%s is ignored: %w", path, ErrForeign)
	case !info.Mode().IsRegular() || info.Size() > sizeLimit:
		return nil, fmt.Errorf("%s must be a plain file of at most %d KiB", path, sizeLimit>>10)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if err != nil {
		return nil, err
	}
	settings, line, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, line, err)
	}
	return settings, nil
}

// parse also returns the line of the first mistake.
func parse(data []byte) (settings map[string][]string, line int, err error) {
	var values map[string]any
	if err := toml.Unmarshal(data, &values); err != nil {
		if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = mistake.Position()
		}
		return nil, line, errors.New(strings.TrimPrefix(err.Error(), "toml: "))
	}
	settings = map[string][]string{}
	// Only the parser knows where each key stands.
	var parser unstable.Parser
	for parser.Reset(data); parser.NextExpression(); {
		path := parser.Expression().Key()
		path.Next()
		key := string(path.Node().Data)
		if settings[key], err = readKey(key, values[key]); err != nil {
			return nil, parser.Shape(path.Node().Raw).Start.Line, err
		}
	}
	return settings, 0, nil
}
