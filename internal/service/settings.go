package service

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/tcprops"
)

// Lines are put in front of the user's own, and taken out by their meaning: Java saves the file anew, in its
// own spelling.
const (
	addedLines = "# The next two lines are reaper's. `reaper service uninstall` takes them out."
	addedFile  = "# This file is reaper's. `reaper service uninstall` removes it, or its next two lines if there are more."
	utf8Mark   = "\ufeff"
)

var hostKeys = []string{tcprops.HostKey, tcprops.DockerKey}

// edit is a change to the settings. The zero edit changes nothing, and one with no content removes the file.
type edit struct {
	path    string
	content []byte
	mode    fs.FileMode
	added   string
}

func (e edit) apply() error {
	switch {
	case e.path == "":
		return nil
	case e.content == nil:
		return os.Remove(e.path)
	}
	return durable.WriteFile(e.path, e.content, e.mode)
}

// readSettings follows a link, as into a repository of dotfiles. An absent file has no content.
func readSettings() (edit, error) {
	path, err := filepath.EvalSymlinks(tcprops.Path())
	if _, linkErr := os.Lstat(tcprops.Path()); errors.Is(linkErr, fs.ErrNotExist) {
		return edit{path: tcprops.Path(), mode: 0o644}, nil
	}
	if err != nil {
		return edit{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return edit{}, err
	}
	content, err := os.ReadFile(path)
	return edit{path: path, content: content, mode: info.Mode().Perm()}, err
}

// pointAt fails if the user has chosen an engine: either key of ours would override that.
func pointAt(address string) (edit, error) {
	file, err := readSettings()
	if err != nil {
		return edit{}, err
	}
	settings, err := tcprops.Parse(file.content)
	if err != nil || bytes.Contains(file.content, []byte{0}) {
		return edit{}, fmt.Errorf("%s is not a file that Testcontainers can read", tcprops.Path())
	}
	if strings.ContainsFunc(address, func(r rune) bool { return r > unicode.MaxASCII || r == '\\' }) {
		return edit{}, fmt.Errorf("no spelling of %s in %s is read by every client", address, tcprops.Path())
	}
	for _, key := range hostKeys {
		if value, isSet := settings[key]; isSet && value != address {
			return edit{}, fmt.Errorf("%s sets %s to %q", tcprops.Path(), key, value)
		}
	}
	if settings[tcprops.HostKey] == address || settings[tcprops.DockerKey] == address {
		return edit{}, nil
	}
	comment := addedLines
	if file.content == nil {
		comment = addedFile
	}
	file.added = fmt.Sprintf("%s\n%s=%s\n%[4]s=%[3]s\n", comment, tcprops.HostKey, address, tcprops.DockerKey)
	rest, _ := bytes.CutPrefix(file.content, []byte(utf8Mark))
	file.content = slices.Concat(file.content[:len(file.content)-len(rest)], []byte(file.added), rest)
	return file, nil
}

func pointAway(address string) (edit, error) {
	file, err := readSettings()
	if err != nil {
		return edit{}, err
	}
	rest, _ := bytes.CutPrefix(file.content, []byte(utf8Mark))
	kept := append([]byte{}, file.content[:len(file.content)-len(rest)]...)
	for line := range bytes.Lines(rest) {
		setting, _ := tcprops.Parse(line)
		isOurs := len(setting) == 1 && slices.ContainsFunc(hostKeys, func(key string) bool { return setting[key] == address })
		if comment := string(bytes.TrimSpace(line)); !isOurs && comment != addedLines && comment != addedFile {
			kept = append(kept, line...)
		}
	}
	if len(kept) == len(file.content) {
		return edit{}, nil
	}
	if len(kept) == 0 && bytes.Contains(rest, []byte(addedFile)) {
		kept = nil
	}
	file.content = kept
	return file, nil
}
