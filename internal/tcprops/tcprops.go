// Package tcprops reads ~/.testcontainers.properties, in which Testcontainers is told where its engine is.
package tcprops

import (
	"os"
	"path/filepath"

	"github.com/magiconair/properties"

	"github.com/reaper/reaper/internal/text"
)

// The keys that name an engine. HostKey beats DOCKER_HOST, and DockerKey does not.
const (
	HostKey   = "tc.host"
	DockerKey = "docker.host"
)

// Path returns the user's file, which may not exist.
func Path() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".testcontainers.properties")
}

// Parse returns a file's settings.
func Parse(file []byte) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true} // As Java saves it.
	if decoded, err := text.Decode(file); err == nil {
		loader.Encoding, file = properties.UTF8, []byte(decoded)
	}
	settings, err := loader.LoadBytes(file)
	if err != nil {
		return nil, err
	}
	return settings.Map(), nil
}

// Read returns the user's settings. A file that cannot be read has none, for Testcontainers too.
func Read() map[string]string {
	file, _ := os.ReadFile(Path())
	settings, _ := Parse(file)
	return settings
}
