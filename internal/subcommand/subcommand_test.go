package subcommand

import (
	"strings"
	"testing"
)

func TestOnlySubcommandWordsAreKept(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/npm test":                      "npm test",
		"npm run build:prod secret":              "npm run build:prod",
		"docker compose up -d web":               "docker compose up",
		"docker compose -f secret.yml up":        "docker compose",
		"docker login secret":                    "docker login",
		"go test ./...":                          "go test",
		"./gradlew integrationTest":              "gradlew integrationTest",
		"make PASSWORD=secret test":              "make",
		"git https://me:secret@example.invalid/": "git",
		"./deploy.sh secret":                     "deploy.sh",
		"htpasswd admin secret":                  "htpasswd",
		"./tool migrate secret":                  "tool migrate",
		"mysql -psecret":                         "mysql",
		"sh -c test":                             "sh",
		"tool run test run test":                 "tool run test run",
		"":                                       "",
	} {
		if got := Of(strings.Fields(line)); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}
