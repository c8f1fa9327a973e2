package endpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/reaper/reaper/internal/text"
)

// A captured command's DOCKER_HOST dies with its wrapper, so its environment names the engine too.
const (
	// EnvCapture repeats the capture endpoint, so that a DOCKER_HOST set later can be told from it.
	EnvCapture = "REAPER_DOCKER_CAPTURE"
	// EnvEngine is the engine behind the capture endpoint.
	EnvEngine = "REAPER_DOCKER_ENDPOINT"
)

const (
	// SystemSocket is where an engine listens unless it is told otherwise.
	SystemSocket   = "/var/run/docker.sock"
	systemPipe     = "//./pipe/docker_engine"
	defaultContext = "default"
)

// Find resolves a target without dialling it. The target is an address, a socket's path, a Docker
// context's name, or empty for the engine that the docker CLI would use.
func Find(target string) (Endpoint, error) {
	e, err := find(target, usualSockets())
	if engine := os.Getenv(EnvEngine); err == nil && engine != "" && e.String() == os.Getenv(EnvCapture) {
		return Parse(engine)
	}
	if engine, isService := BehindService(e); isService {
		return engine, err
	}
	return e, err
}

func find(target string, usual []Endpoint) (Endpoint, error) {
	switch {
	case strings.HasPrefix(target, "/"):
		return Parse("unix://" + target)
	case strings.Contains(target, ":"):
		return Parse(target)
	}
	name, err := contextName(target)
	if err != nil {
		return Endpoint{}, err
	}
	if name != defaultContext {
		return fromContext(name)
	}
	if host := strings.TrimSpace(os.Getenv("DOCKER_HOST")); host != "" {
		return fromVariables(host)
	}
	if tlsFromVariables() != "" {
		return fromVariables("tcp://localhost:2376")
	}
	for _, e := range usual {
		// A socket that is there but dead still wins: its engine is the one that the user runs.
		if _, err := os.Stat(e.Path); !errors.Is(err, fs.ErrNotExist) {
			return e, nil
		}
	}
	return usual[0], nil
}

func contextName(target string) (string, error) {
	if target != "" {
		return target, nil
	}
	if os.Getenv("DOCKER_HOST") != "" {
		return defaultContext, nil
	}
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" {
		return name, nil
	}
	config, err := readJSON[struct{ CurrentContext string }](filepath.Join(configDir(), "config.json"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot tell which Docker context is in use: %w; repair the file, or set DOCKER_HOST", err)
	}
	return cmp.Or(config.CurrentContext, defaultContext), nil
}

func fromVariables(host string) (Endpoint, error) {
	e, err := Parse(host)
	if err != nil {
		return e, fmt.Errorf("DOCKER_HOST: %w", err)
	}
	if mode := tlsFromVariables(); mode != "" {
		return e.withTLS(mode, cmp.Or(os.Getenv("DOCKER_CERT_PATH"), configDir()))
	}
	return e, nil
}

func tlsFromVariables() tlsMode {
	switch {
	case os.Getenv("DOCKER_TLS_VERIFY") != "":
		return verified
	case os.Getenv("DOCKER_TLS") != "":
		return unverified
	}
	return ""
}

type contextMeta struct {
	Endpoints struct {
		Docker struct {
			Host          string
			SkipTLSVerify bool
		}
	}
}

func fromContext(name string) (Endpoint, error) {
	store, id := filepath.Join(configDir(), "contexts"), fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	meta, err := readJSON[contextMeta](filepath.Join(store, "meta", id, "meta.json"))
	settings := meta.Endpoints.Docker
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Endpoint{}, fmt.Errorf("there is no Docker context %q in %s; see `docker context ls`, or give an address such as unix://PATH", name, store)
	case err != nil:
		return Endpoint{}, fmt.Errorf("cannot read Docker context %q: %w; create it again", name, err)
	case settings.Host == "":
		return Endpoint{}, fmt.Errorf("the Docker context %q names no engine; create it again", name)
	}
	e, err := Parse(settings.Host)
	if err != nil {
		return e, fmt.Errorf("the Docker context %q: %w", name, err)
	}
	certs := filepath.Join(store, "tls", id, "docker")
	if files, _ := os.ReadDir(certs); len(files) == 0 {
		certs = ""
	}
	switch {
	case settings.SkipTLSVerify:
		return e.withTLS(unverified, certs)
	case certs != "":
		return e.withTLS(verified, certs)
	}
	return e, nil
}

func configDir() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
}

func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	content, err := text.Decode(data)
	if err == nil && strings.TrimSpace(content) != "" {
		err = json.Unmarshal([]byte(content), &value)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// usualSockets lists the docker CLI's default, then rootless Docker, Docker Desktop and Podman.
func usualSockets() []Endpoint {
	if runtime.GOOS == "windows" {
		return []Endpoint{{Scheme: Pipe, Path: systemPipe}, {Scheme: Pipe, Path: "//./pipe/podman-machine-default"}}
	}
	home, _ := os.UserHomeDir()
	userRun := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid()))
	podman := filepath.Join(userRun, "podman", "podman.sock")
	if runtime.GOOS == "darwin" {
		podman = filepath.Join(os.TempDir(), "podman", "podman-machine-default-api.sock")
	}
	var sockets []Endpoint
	for _, path := range []string{
		SystemSocket,
		filepath.Join(userRun, "docker.sock"),
		filepath.Join(home, ".docker", "run", "docker.sock"),
		podman,
		"/run/podman/podman.sock",
	} {
		if filepath.IsAbs(path) {
			sockets = append(sockets, Endpoint{Scheme: Unix, Path: path})
		}
	}
	return sockets
}
