package ancestry

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/reaper/reaper/internal/durable"
	"github.com/reaper/reaper/sdk"
)

// leastAge is how long a note stays though nothing needs it: a build on its image may be under way.
const leastAge = 24 * time.Hour

// Book keeps notes of one engine's images, a file each, for later processes. With no cache folder
// it keeps none.
type Book struct{ dir string }

// Open returns an engine's book. Its folder is made with the first note.
func Open(cacheDir, engine string) Book {
	if cacheDir == "" {
		return Book{}
	}
	return Book{filepath.Join(cacheDir, "reaper", "docker-images", fileName(engine))}
}

func fileName(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// Write notes an image. Each sort of note has its own file, so that no racing one replaces it.
func (b Book) Write(image Image) error {
	if b.dir == "" {
		return nil
	}
	path := filepath.Join(b.dir, fileName(image.ID+strings.Join(image.Spent, "")+image.Bequeaths[sdk.LabelRun])+".json")
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	data, err := json.Marshal(image)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o600)
}

// Read returns every note.
func (b Book) Read() (images []Image, err error) {
	err = b.each(func(_ string, image Image) { images = append(images, image) })
	return images, err
}

// Tidy drops the old notes that are no longer needed.
func (b Book) Tidy(needed func(Image) bool) error {
	return b.each(func(path string, image Image) {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > leastAge && !needed(image) {
			_ = os.Remove(path) // The next tidying tries again.
		}
	})
}

func (b Book) each(visit func(path string, image Image)) error {
	files, err := os.ReadDir(b.dir)
	if b.dir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		path := filepath.Join(b.dir, file.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		var image Image
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &image)
		}
		if err == nil {
			visit(path, image)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot read %s, which tells a run's images from those built on them: %w", path, err)
		}
	}
	return err
}
