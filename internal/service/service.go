// Package service sets `reaper serve --docker-socket` up for one user, and takes that back.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/internal/tcprops"
)

// signature is in every file that Install writes, so that nobody else's is replaced or removed.
const signature = "Written by `reaper service install`. `reaper service uninstall` removes it."

// File is one that the service needs.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// Service is how one system's manager runs reaper.
type Service struct {
	// Socket is where it serves Docker's API.
	Socket string
	// files returns what makes the manager run a command line.
	files func(command []string) []File
	// start and stop are the manager's commands. A failure of reset is no error.
	reset, start, stop, reload [][]string
}

// Address is the socket as DOCKER_HOST takes it.
func (s Service) Address() string { return "unix://" + s.Socket }

// Plan is what Install will do.
type Plan struct {
	Files    []File     `json:"files"`
	Commands [][]string `json:"commands"`
	// Settings has the lines that are added to the user's Testcontainers settings, if any are.
	Settings File `json:"settings,omitzero"`
	// Obstacle says why none can be, if that is so.
	Obstacle string `json:"obstacle,omitempty"`

	settings edit
}

// Plan reads, and writes nothing. command is the service's command line.
func (s Service) Plan(command []string) (Plan, error) {
	for _, word := range append(command, s.Socket) {
		if strings.ContainsFunc(word, func(r rune) bool { return r < ' ' }) {
			return Plan{}, fmt.Errorf("%q has a control character, which no service file can hold", word)
		}
	}
	plan := Plan{Files: s.files(command), Commands: s.start}
	for _, file := range plan.Files {
		if _, err := isOurs(file.Path); err != nil {
			return plan, err
		}
	}
	var err error
	if plan.settings, err = pointAt(s.Address()); err != nil {
		plan.Obstacle = err.Error()
	} else if plan.settings.added != "" {
		plan.Settings = File{tcprops.Path(), plan.settings.added}
	}
	return plan, nil
}

// isOurs is false for an absent file, and fails for somebody else's.
func isOurs(path string) (bool, error) {
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err == nil && !strings.Contains(string(content), signature):
		return false, fmt.Errorf("%s was not written by reaper, so it is left as it is; move it away first", path)
	}
	return err == nil, err
}

// Install points Testcontainers at the service only once that has started.
func (s Service) Install(ctx context.Context, plan Plan) error {
	for _, file := range plan.Files {
		if err := durable.WriteFile(file.Path, []byte(file.Content), 0o644); err != nil {
			return err
		}
	}
	_ = run(ctx, s.reset)
	if err := run(ctx, s.start); err != nil {
		return fmt.Errorf("%w\nthe service's files are written, but Testcontainers' settings are not; mend that and install again, or run `reaper service uninstall`", err)
	}
	return plan.settings.apply()
}

// Uninstall returns the files that it has changed or removed. Runs that are under way go on.
func (s Service) Uninstall(ctx context.Context) (changed []string, err error) {
	settings, err := pointAway(s.Address())
	if err == nil && settings.path != "" {
		changed, err = append(changed, tcprops.Path()), settings.apply()
	}
	if err != nil {
		return nil, err
	}
	installed := s.installed()
	if len(installed) == 0 {
		return changed, nil
	}
	stopErr := run(ctx, s.stop)
	for _, path := range installed {
		changed, err = append(changed, path), errors.Join(err, os.Remove(path))
	}
	_ = run(ctx, s.reload)
	if s.answers() { // Otherwise there was nothing to stop, and maybe no manager.
		err = errors.Join(err, errors.New("the service still answers"), stopErr)
	}
	return changed, err
}

func (s Service) installed() (paths []string) {
	for _, file := range s.files(nil) {
		if ours, _ := isOurs(file.Path); ours {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Status is how things stand.
type Status struct {
	Files   []string `json:"files"`
	Socket  string   `json:"socket"`
	Answers bool     `json:"answers"`
	// Settings is the file that points Testcontainers at the socket, if one does.
	Settings string `json:"settings,omitempty"`
}

// Status asks no manager, so it is also true of a service that was started by hand.
func (s Service) Status() Status {
	status := Status{Files: append([]string{}, s.installed()...), Socket: s.Socket, Answers: s.answers()}
	if tcprops.Read()[tcprops.HostKey] == s.Address() {
		status.Settings = tcprops.Path()
	}
	return status
}

// pingPatience allows for a service that the ping has to start.
const pingPatience = 10 * time.Second

// answers is true if the engine does, through the socket. A manager may listen there with nothing behind it.
func (s Service) answers() bool {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.Socket)
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: pingPatience}
	resp, err := client.Get("http://docker/_ping")
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

func run(ctx context.Context, commands [][]string) error {
	for _, words := range commands {
		if output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("`%s` failed: %s", strings.Join(words, " "), cmp.Or(strings.TrimSpace(string(output)), err.Error()))
		}
	}
	return nil
}
