// Package manual holds the README, the docs and the examples to the product.
package manual

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

// A page is the Markdown of one file, or of a part of it.
type page string

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```\n")

// read takes a path from the checkout's top, with slashes.
func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(), name))
	rig.Check(t, err)
	return string(text)
}

// pages returns the whole manual, by path.
func pages(t *testing.T) map[string]page {
	all := map[string]page{"README.md": page(read(t, "README.md")), "CONTRIBUTING.md": page(read(t, "CONTRIBUTING.md"))}
	rig.Check(t, fs.WalkDir(os.DirFS(rig.Root()), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			all[name] = page(read(t, name))
		}
		return err
	}))
	return all
}

func (p page) prose() string { return fenced.ReplaceAllString(string(p), "") }

func (p page) blocks(language string) (blocks []string) {
	for _, block := range fenced.FindAllStringSubmatch(string(p), -1) {
		if block[1] == language {
			blocks = append(blocks, block[2])
		}
	}
	return blocks
}

// links returns the targets of its links and images.
func (p page) links() (targets []string) {
	for _, link := range regexp.MustCompile(`\]\(([^)]*)\)`).FindAllStringSubmatch(p.prose(), -1) {
		targets = append(targets, link[1])
	}
	return targets
}

// anchors returns the names that GitHub gives its headings.
func (p page) anchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(p.prose(), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func (p page) cells() (cells []string) {
	for line := range strings.Lines(p.prose()) {
		if strings.HasPrefix(line, "|") {
			cells = append(cells, strings.Split(strings.ReplaceAll(line, `\|`, "/"), "|")...)
		}
	}
	return cells
}
