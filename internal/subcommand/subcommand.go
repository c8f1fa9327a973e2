// Package subcommand shortens a command line to the words that say what it does. Any other argument
// may be a secret, and nothing in the shape of a word tells `login hunter` from `compose up`. So a
// word is kept only if it is a common subcommand, or stands where a known tool takes one.
package subcommand

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const mostWords = 3

var (
	common = strings.Fields(`apply begin bench build buildx check ci clean compose container create deploy dev down e2e exec
		install integration job lint migrate new-session pull push run serve start test tests up upgrade verify watch`)
	// tools take a subcommand, a script or a target as their next word.
	tools = []string{
		"bazel", "bun", "bun run", "bundle", "cargo", "deno", "deno task", "docker", "docker compose", "docker-compose", "dotnet",
		"git", "go", "gradle", "gradlew", "helm", "just", "kubectl", "make", "mix", "mvn", "mvnw", "npm", "npm run", "npx", "pnpm",
		"pnpm run", "podman", "poetry", "poetry run", "rake", "sbt", "terraform", "tmux", "uv", "uv run", "yarn", "yarn run",
	}
)

// Of returns the program's name, without its folder, and its leading subcommand words.
func Of(args []string) string {
	if len(args) == 0 {
		return ""
	}
	kept := fmt.Sprintf("%.100s", strings.TrimSuffix(filepath.Base(args[0]), ".exe"))
	for _, word := range args[1:min(len(args), 1+mostWords)] {
		if !slices.Contains(common, word) && (!slices.Contains(tools, kept) || !isPlain(word)) {
			break
		}
		kept += " " + word
	}
	return kept
}

func isPlain(word string) bool {
	return regexp.MustCompile(`^[a-z][a-zA-Z0-9]{0,23}([:_-][a-z0-9]{1,12}){0,2}$`).MatchString(word)
}
